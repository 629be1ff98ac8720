"""Upper limits on the size of a simulation."""

import psutil

MAX_USERS = 5_000_000
MAX_FOLLOWS = 500_000_000  # directed edges; an undirected edge counts twice
MAX_CANDIDATES = 10_000  # per reader
MAX_FEED_SIZE = 1_000
MAX_ROUNDS = 1_000_000
MAX_SESSIONS = 2_000_000_000  # active users summed over all rounds; session ids are 32-bit
_MEMORY_BYTES = psutil.virtual_memory().total


def check_limit(unit: str, count: float, limit: int) -> None:
    if count > limit:
        raise ValueError(f"these settings require {round(count):,} {unit}; the limit is {limit:,}")


def check_memory(bytes_by_component: dict[str, float]) -> None:
    """Raise ValueError if the components' total size exceeds the physical memory."""
    if (total := sum(bytes_by_component.values())) > _MEMORY_BYTES:
        name, size = max(bytes_by_component.items(), key=lambda component: component[1])
        raise ValueError(
            f"these settings need about {total / 1e9:,.1f} GB of memory, {size / 1e9:,.1f} GB of "
            f"it for {name}; this machine has {_MEMORY_BYTES / 1e9:,.1f} GB"
        )
