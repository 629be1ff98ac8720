"""The declaration of candidate generators, features and metrics.

A declared function's name and the first paragraph of its docstring are public.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from feedgym.engine.lowlevel.jit import Function, inlined
from feedgym.engine.state.hooks import Hook, Phase, check_arguments
from feedgym.engine.state.simulation_state import declare_table

# The current reader's features, in row-major order by candidate.
declare_table("feature_buffer", "f4", lambda sizes: max(sizes.columns * sizes.features, 1))


@dataclass(frozen=True)
class CandidateGenerator:
    description: str
    hook: Hook
    relative_size: float  # default size / feed_size


@dataclass(frozen=True)
class Feature:
    description: str
    function: Function
    requires: tuple[Hook, ...]
    half_saturation: float | None  # the value observed as 0.5; None if already in [0, 1]
    is_prescaled: bool


@dataclass(frozen=True)
class Metric:
    description: str
    hook: Hook


GENERATORS: dict[str, CandidateGenerator] = {}
FEATURES: dict[str, Feature] = {}
METRICS: dict[str, Metric] = {}
Decorator = Callable[[Function], Function]


def candidate_generator(*, relative_size: float = 1.0, requires: Iterable[Hook] = ()) -> Decorator:
    """Declare `(state, reader, size)`, which fills `state.selected` and returns the item count."""

    def declare(function: Function) -> Function:
        hook = Hook(Phase.GENERATE, function, tuple(requires))
        _register(GENERATORS, function, CandidateGenerator, hook, relative_size)
        return inlined(function)

    return declare


def feature(
    *, half_saturation: float | None, requires: Iterable[Hook] = (), is_prescaled: bool = False
) -> Decorator:
    """Declare `(state, reader, candidate)`, which returns a non-negative value x.

    The observation has x / (x + half_saturation), or x if that is None or `is_prescaled` is true.
    """

    def declare(function: Function) -> Function:
        check_arguments(function, 3)
        fields = inlined(function), tuple(requires), half_saturation, is_prescaled
        _register(FEATURES, function, Feature, *fields)
        return function

    return declare


@functools.cache
def build_feature_hook(columns: tuple[str, ...]) -> Hook:
    """Return one hook that writes all `columns`, except the generators' ranks.

    It is compiled for each choice of columns. With a loop per feature, `step` takes 9% longer.
    """
    features = {column: FEATURES[name] for column, name in enumerate(columns) if name in FEATURES}
    name = f"featurize_{hashlib.sha256(repr(columns).encode()).hexdigest()[:16]}"  # the cache key
    values = "".join(f"f{column}(state, reader, candidate), " for column in features)
    targets = "".join(f"out[start + {column}], " for column in features)
    source = f"""def {name}(state, reader):
        candidates, out = state.candidates[reader.row], state.feature_buffer
        for index in range(reader.candidate_count):
            candidate, start = candidates[index], index * {len(columns)}
            ({targets}) = ({values})"""
    scope: dict[str, Any] = {f"f{column}": each.function for column, each in features.items()}
    scope |= {"__name__": __name__}
    exec(compile(source, __file__, "exec"), scope)
    requires = tuple(required for each in features.values() for required in each.requires)
    return Hook(Phase.FEATURIZE, scope[name], requires)


def metric(*, requires: Iterable[Hook] = ()) -> Decorator:
    """Declare `(state)`, which returns the value for the episode so far, or 0 if undefined."""

    def declare(function: Function) -> Function:
        _register(METRICS, function, Metric, Hook(Phase.METRICS, function, tuple(requires)))
        return function

    return declare


def _register(registry: dict[str, Any], function: Function, entry_type: type, *fields: Any) -> None:
    if not function.__doc__:
        raise TypeError(f"{function.__name__} needs a docstring, which is its public description")
    if function.__name__ in registry:
        raise ValueError(f"{function.__name__} is declared twice")
    description = " ".join(inspect.cleandoc(function.__doc__).split("\n\n")[0].split())
    registry[function.__name__] = entry_type(description, *fields)
