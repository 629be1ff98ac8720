"""Writing one episode into a Minari dataset, compressed."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

Step = dict[str, Any]  # one entry for each field of Minari's EpisodeBuffer

_CHUNK_BYTES = 1_000_000
_COMPRESSION = {"compression": "gzip", "compression_opts": 4}


def write_episode(
    storage: Any, episode: int, seed: int, steps: Iterator[Step], batch_size: int
) -> None:
    """Write in batches, because Minari's collector would hold two copies of the episode in memory.

    Minari appends to existing arrays, so they are created here first, with HDF5's gzip filter,
    which every HDF5 reader decompresses transparently.
    """
    import h5py
    from minari import EpisodeMetadataCallback
    from minari.data_collector import EpisodeBuffer

    rewards: list[float] = []
    while batch := list(itertools.islice(steps, max(batch_size, 2))):
        blocks = _stack_steps(batch)
        if not rewards:
            [path] = storage.data_path.glob("*.hdf5")
            with h5py.File(path, "a", track_order=True) as file:
                _create_empty_arrays(file.create_group(f"episode_{episode}"), blocks)
        storage.update_episodes([EpisodeBuffer(id=episode, **blocks)])
        rewards += blocks["rewards"].tolist()
    statistics = EpisodeMetadataCallback()({"rewards": np.array(rewards)})
    metadata = {"seed": seed, "total_steps": len(rewards), **statistics}
    storage.update_episode_metadata([metadata], [episode])


def _create_empty_arrays(group: Any, blocks: dict[str, Any]) -> None:
    for name, block in blocks.items():
        if isinstance(block, dict):
            _create_empty_arrays(group.require_group(name), block)
            continue
        step_shape = block.shape[1:]
        chunk_steps = int(np.clip(_CHUNK_BYTES // block[0].nbytes, 1, len(block)))
        layout = {"maxshape": (None, *step_shape), "chunks": (chunk_steps, *step_shape)}
        group.create_dataset(name, (0, *step_shape), block.dtype, **layout, **_COMPRESSION)


def _stack_steps(entries: list[Any]) -> Any:
    if not isinstance(entries[-1], dict):
        return np.array(entries)
    return {key: _stack_steps([e[key] for e in entries if key in e]) for key in entries[-1]}
