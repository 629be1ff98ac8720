"""Three disjoint seed ranges: test, validation and tuning, and training."""

import numpy as np

FIRST_VALIDATION_SEED = 1_000_000  # lower seeds are reserved for tests
FIRST_TRAINING_SEED = 2**31


def get_validation_seeds(count: int) -> range:
    return range(FIRST_VALIDATION_SEED, FIRST_VALIDATION_SEED + count)


def derive_episode_seed(seed: int, episode: int) -> int:
    """Return the seed of all randomness in one episode, so that resuming is exact."""
    return int(np.random.default_rng([seed, episode]).integers(FIRST_TRAINING_SEED, 2**32))
