"""Access to an observation's blocks, and their validation."""

from collections.abc import Mapping, Sequence

import numpy as np

from feedgym.api.simulation import ID_BLOCKS, Observation, Retrieval, build_constant_blocks
from feedgym.api.utils import Array

CANDIDATE_IDS = frozenset(ID_BLOCKS) - {"reader_ids"}  # these have the shape of the mask
IDENTITY_BLOCKS = frozenset((*ID_BLOCKS, "feedback"))


def get_feed_size(obs: Mapping[str, Array]) -> int:
    return int(obs["retrieval"].item(Retrieval.feed_size))


def split_batch(obs: Observation) -> list[Observation]:
    return [{name: block[i] for name, block in obs.items()} for i in range(len(obs["mask"]))]


def is_constant_block(block: str) -> bool:
    return block in ("retrieval", "columns") or block.startswith("pool_")


def rebuild_constants(obs: Observation, sizes: dict[str, int], names: Sequence[str]) -> Observation:
    """Return the constant blocks of `obs` for other pool `sizes` and feature `names`."""
    neighbour_count = obs["retrieval"].item(Retrieval.neighbours)
    return build_constant_blocks(sizes, names, get_feed_size(obs), neighbour_count)


def check_not_rescaled(obs: Observation, policy_name: str) -> None:
    """Detect standardization, which yields fractional counts or negative features."""
    for name, block in obs.items():
        if not isinstance(block, np.ndarray) or block.dtype.kind != "f" or not block.size:
            continue
        if is_constant_block(name) or name == "mask" or name in IDENTITY_BLOCKS:
            is_rescaled = np.any(block % 1) or (name == "retrieval" and get_feed_size(obs) < 1)
        else:
            is_rescaled = name in ("features", "readers", "platform") and block.min() < 0
        if is_rescaled:
            raise ValueError(
                f"{policy_name} requires raw observations, but the block {name!r} was rescaled: "
                "pass norm_obs=False to VecNormalize"
            )
