"""The global random generators of Python, NumPy and PyTorch, which policies may draw from."""

import contextlib
import os
import random
import sys
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

# Runs in two threads would share the generators, and any other global state.
GLOBAL_STATE_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):  # a thread that holds it does not exist in the child
    os.register_at_fork(after_in_child=GLOBAL_STATE_LOCK._at_fork_reinit)  # type: ignore[attr-defined]


def seed_global_rngs(seed: int) -> None:
    derived_seed = _derive_seed(seed)
    random.seed(derived_seed)
    np.random.seed(derived_seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(derived_seed)


class GlobalRngStates:
    """One run's own states of the global generators."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._states: list[Any] = []

    @property
    def has_python_draws(self) -> bool:
        """Whether any thread drew from `random` while these states were installed."""
        return self._states[0] != random.Random(_derive_seed(self._seed)).getstate()

    @contextlib.contextmanager
    def install(self) -> Iterator[None]:
        """Install this run's states, and restore the caller's on exit."""
        with GLOBAL_STATE_LOCK, _use_one_torch_thread():
            caller_states = _get_states()
            if self._states:
                _set_states(self._states)
            else:
                seed_global_rngs(self._seed)
            try:
                yield
            finally:
                self._states = _get_states()
                _set_states(caller_states)


def _derive_seed(seed: int) -> int:
    """The environment uses the unmodified seed, and the two streams must be independent."""
    return int(np.random.SeedSequence([seed, 2]).generate_state(1)[0])


def _get_states() -> list[Any]:
    torch = sys.modules.get("torch")
    return [random.getstate(), np.random.get_state(legacy=False), torch and torch.get_rng_state()]


def _set_states(states: list[Any]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])
    if states[2] is not None:
        sys.modules["torch"].set_rng_state(states[2])


@contextlib.contextmanager
def _use_one_torch_thread() -> Iterator[None]:
    """Multithreaded sums depend on the thread count, and worker processes have one thread."""
    torch = sys.modules.get("torch")
    if not torch or (thread_count := torch.get_num_threads()) == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
