"""Sparse counters of pairs, such as (user, liked creator).

Each first member of a pair has a *row*: an open-addressing hash table of *cells*, each with a
second member and its count. All rows share one array. A cell with count zero is empty. At a load
factor of 3/4, a row moves to the end of the array with twice the capacity.
"""

from feedgym.engine.lowlevel.jit import Record, Records, inlined
from feedgym.engine.lowlevel.prefetch import prefetch

MIN_ROW_CAPACITY = 8


@inlined
def _hash_key(key: int) -> int:
    return (key * 2654435761) >> 16


@inlined
def prefetch_count(cells: Records, row: Record, key: int) -> None:
    prefetch(cells, row.start + (_hash_key(key) & max(row.capacity - 1, 0)))


@inlined
def prefetch_row(cells: Records, row: Record) -> None:
    """Prefetch the start of `row`; the hardware prefetcher continues from there."""
    for index in range(0, 64, 8):
        prefetch(cells, row.start + min(index, row.capacity))


@inlined
def _find_cell(cells: Records, start: int, capacity: int, key: int) -> Record:
    index = _hash_key(key)
    while True:
        cell = cells[start + (index & (capacity - 1))]
        if (cell.count == 0) | (cell.key == key):
            return cell
        index += 1


@inlined
def get_count(cells: Records, row: Record, key: int) -> int:
    return _find_cell(cells, row.start, row.capacity, key).count if row.size else 0


@inlined
def increment_count(cells: Records, totals: Record, row: Record, key: int) -> int:
    """Increment the count of `key` and return it. `totals.cells` is the number of cells in use."""
    if 4 * row.size >= 3 * row.capacity:
        start, capacity = totals.cells, max(2 * row.capacity, MIN_ROW_CAPACITY)
        for index in range(row.start, row.start + row.capacity):
            old = cells[index]
            if old.count:
                new = _find_cell(cells, start, capacity, old.key)
                new.key, new.count = old.key, old.count
        row.start, row.capacity = start, capacity
        totals.cells += capacity
    cell = _find_cell(cells, row.start, row.capacity, key)
    row.size += cell.count == 0
    cell.key = key
    cell.count += 1
    return cell.count
