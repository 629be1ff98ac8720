"""All the state of an episode, as named NumPy arrays that can be copied and pickled."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from feedgym.engine.lowlevel import handles
from feedgym.engine.lowlevel.prefetch import CACHE_LINE
from feedgym.utils.array_types import Array


@dataclass(frozen=True)
class Sizes:
    """The table dimensions. A name that is not an attribute is looked up in `settings`."""

    settings: Any
    users: int
    groups: int
    follows: int  # including capacity for new follows
    rounds: int  # including the warm-up
    sessions: int  # summed over the rounds; each creates at most one item
    live_items: int  # upper bound
    rows: int  # maximum readers in a round
    columns: int  # maximum candidates of a reader
    generators: int
    max_generator_size: int
    features: int
    feed_interactions: int  # upper bound for one round's feeds
    interactions_per_round: int  # including those from outside the feed
    hooks: frozenset[str]  # the names of those that the scenario requires; a Hook cannot be pickled

    @functools.cached_property
    def shapes(self) -> dict[str, list[int]]:
        used = {None, *self.hooks}
        return {
            name: [self.resolve_length(length) * (spec.used_by in used) for length in spec.shape]
            for name, spec in TABLES.items()
        }

    def count_bytes(self, name: str) -> int:
        return TABLES[name].dtype.itemsize * math.prod(self.shapes[name])

    def resolve_length(self, length: "Length") -> int:
        if isinstance(length, str):
            return getattr(self if hasattr(self, length) else self.settings, length)
        return length if isinstance(length, int) else length(self)


Length = int | str | Callable[[Sizes], int]


@dataclass(frozen=True)
class Table:
    dtype: np.dtype[Any]
    shape: tuple[Length, ...]
    start: Any
    used_by: str | None  # a hook's name


TABLES: dict[str, Table] = {}


def declare_table(
    name: str, dtype: Any, *shape: Length, start: Any = None, used_by: Any = None
) -> None:
    """Declare `state.<name>`, initialized to zeros, to `start`, or to `start(sizes)`.

    Without a shape it is one record or one constant scalar. A large table that only one hook writes
    passes that hook as `used_by`, and has length 0 in a scenario without it.
    """
    if used_by is not None and not hasattr(used_by, "phase"):  # the table would always be empty
        raise TypeError(f"used_by of the table {name!r} must be a Hook, not {used_by!r}")
    if name in TABLES:
        raise ValueError(f"the table {name!r} is declared twice")
    handles.TABLE_SPECS[name] = np.dtype(dtype), len(shape)
    TABLES[name] = Table(np.dtype(dtype), shape, start, used_by and used_by.name)


def allocate_tables(sizes: Sizes) -> dict[str, Array]:
    """Allocate one block, with cache-aligned tables. Separately, `step` takes 2 to 6% longer."""
    lengths = [-(-sizes.count_bytes(name) // CACHE_LINE) for name in TABLES]
    block, offset, tables = allocate_aligned(CACHE_LINE * sum(lengths), np.dtype(np.uint8)), 0, {}
    for (name, shape), lines in zip(sizes.shapes.items(), lengths, strict=True):
        tables[name] = array = np.ndarray(shape, TABLES[name].dtype, block, offset)
        start, offset = TABLES[name].start, offset + CACHE_LINE * lines
        if start is not None:  # unwritten pages take no memory
            array[...] = start(sizes) if callable(start) else start
    return tables


def allocate_aligned(length: int, dtype: np.dtype[Any]) -> Array:
    """Return zeros that are aligned to a cache line."""
    block = np.zeros(length * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(length, dtype, block, -block.ctypes.data % CACHE_LINE)


def make_record_dtype(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


class SimulationState:
    """Has each declared table as an attribute. Kernels take its `address`."""

    def __init__(self, tables: dict[str, Array]) -> None:
        self._descriptors = np.zeros((len(TABLES), handles.DESCRIPTOR_LENGTH), np.int64)
        self.address: int = self._descriptors.ctypes.data
        for name, array in tables.items():
            setattr(self, name, array)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in TABLES:
            # Compiled code ignores the writeable flag, and would crash on read-only memory.
            value = np.asarray(value, TABLES[name].dtype, order="C")
            value = value if value.flags.writeable else value.copy()
            row = self._descriptors[handles.get_descriptor_index(name)]
            row[: 1 + value.ndim] = value.ctypes.data, *value.shape
        super().__setattr__(name, value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def get_tables(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in TABLES}

    def __reduce__(self) -> Any:
        return SimulationState, (self.get_tables(),)
