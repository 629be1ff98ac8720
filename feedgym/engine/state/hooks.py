"""Hooks: functions that the stages call in fixed phases. Unused ones are never compiled."""

import functools
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numba
import numpy as np

from feedgym.engine.lowlevel.handles import HANDLE, make_caller
from feedgym.engine.lowlevel.jit import Function, Record, compile_callback, inlined
from feedgym.engine.state.simulation_state import SimulationState, declare_table
from feedgym.engine.state.tables import READER


class Phase(IntEnum):
    """In round order. Hooks take `(state)`, or `(state, reader)` if marked per reader."""

    START = 0  # once per episode: users' traits are drawn, and may be modified
    INTENT = 1  # the sessions are drawn: their `kind` and `is_absent` may be modified
    PREPARE = 2  # the readers are known, and nothing is retrieved yet
    RETRIEVE = 3  # per reader, before the candidate generators
    GENERATE = 4  # see registry.py
    ANNOTATE = 5  # per reader: the candidates are merged, and have no features yet
    FEATURIZE = 6  # per reader; see registry.py
    RELEVANCE = 7  # per reader: the slots are filled, and their `hidden_odds` may be modified
    EXAMINE = 8  # per reader: set the slots' `examined`
    RESPOND = 9  # per reader: set the slots' `kind`
    RECORD = 10  # the round's impressions and interactions are counted
    PUBLISH = 11  # the items from `totals.first_new` on are created, and may be modified
    END_OF_DAY = 12  # a day has ended
    MEASURE = 13  # the metrics are about to be read
    METRICS = 14  # see registry.py


_READER = numba.from_dtype(READER)
_FOR_STATE, _FOR_READER = numba.void(HANDLE), numba.void(HANDLE, _READER)
_SIGNATURES = {
    **dict.fromkeys(Phase, _FOR_STATE),
    **dict.fromkeys((Phase.RETRIEVE, Phase.ANNOTATE, Phase.RELEVANCE), _FOR_READER),
    **dict.fromkeys((Phase.FEATURIZE, Phase.EXAMINE, Phase.RESPOND), _FOR_READER),
    Phase.GENERATE: numba.int64(HANDLE, _READER, numba.int64),
    Phase.METRICS: numba.float64(HANDLE),
}
_call_for_state, _call_for_reader = make_caller(_FOR_STATE), make_caller(_FOR_READER)
call_generator = make_caller(_SIGNATURES[Phase.GENERATE])
call_metric = make_caller(_SIGNATURES[Phase.METRICS])

declare_table("hook_addresses", "i8", 0)  # set by `install_hooks`
declare_table("first_hook", "u8", len(Phase) + 1)  # by phase


@dataclass(frozen=True, eq=False)
class Hook:
    phase: Phase
    function: Function
    requires: tuple["Hook", ...] = ()  # hooks that maintain the tables that this one reads

    def __post_init__(self) -> None:
        check_arguments(self.function, len(_SIGNATURES[self.phase].args))

    @property
    def name(self) -> str:
        return self.function.__name__

    @functools.cached_property
    def compiled(self) -> Any:
        return compile_callback(self.function, _SIGNATURES[self.phase])

    def list_with_requirements(self) -> list["Hook"]:
        return [*(each for hook in self.requires for each in hook.list_with_requirements()), self]


def hook(phase: Phase, requires: Iterable[Hook] = ()) -> Callable[[Function], Hook]:
    """Declare a hook that runs only if a generator, feature, metric or hook `requires` it."""
    return lambda function: Hook(phase, function, tuple(requires))


def check_arguments(function: Function, count: int) -> None:
    if len(inspect.signature(function).parameters) != count:
        raise TypeError(f"{function.__qualname__} must take {count} arguments")


def install_hooks(state: SimulationState, hooks: list[Hook]) -> None:
    """Store the addresses of `hooks` in `state`. They are valid only in this process."""
    hooks = sorted(hooks, key=lambda each: each.phase)
    state.hook_addresses = np.array([each.compiled.address for each in hooks])
    state.first_hook = np.searchsorted([each.phase for each in hooks], range(len(Phase) + 1))


@inlined
def get_hook_range(state: SimulationState, phase: Phase) -> range:
    """Return the indices of the hooks of `phase` in `state.hook_addresses`."""
    return range(state.first_hook[phase.value], state.first_hook[phase.value + 1])


@inlined
def run_hooks(state: SimulationState, phase: Phase) -> None:
    for index in get_hook_range(state, phase):
        _call_for_state(state.hook_addresses[index], (state,))


@inlined
def run_reader_hooks(state: SimulationState, phase: Phase, reader: Record) -> None:
    for index in get_hook_range(state, phase):
        _call_for_reader(state.hook_addresses[index], (state, reader))
