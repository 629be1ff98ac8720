"""Settings, episodes and observations."""

from feedgym.config.registry import (
    ENGAGEMENTS,
    HALF_SATURATIONS,
    PlatformFeature,
    ReaderFeature,
    Retrieval,
    get_rank_feature,
    get_ranked_pool,
)
from feedgym.config.settings import GENERATED_TOPOLOGIES, PAPER_TOPOLOGIES
from feedgym.data.network import Network
from feedgym.simulation.builder import SimulationBuilder, estimate_active_users
from feedgym.simulation.episode import Simulation
from feedgym.simulation.observation import (
    BLOCKS,
    ID_BLOCKS,
    MissingFeatureError,
    Observation,
    build_constant_blocks,
    get_custom_pools,
    get_feature_column,
    get_pool_sizes,
    to_numeric_action,
)
from feedgym.simulation.subsets import (
    CREATOR_METRICS,
    READER_METRICS,
    Period,
    check_period,
    get_user_totals,
    measure_creators,
    measure_readers,
    reseed_dynamics,
)
