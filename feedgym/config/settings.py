"""All settings and their JSON format. The manual gives the model's rule for each."""

import json
import math
import os
import zlib
from collections.abc import Collection, Iterable
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from feedgym.config.migrations import warn_if_preset_is_overridden
from feedgym.config.presets import PRESETS
from feedgym.engine.mechanisms.attention import Attention
from feedgym.engine.mechanisms.bait import Bait
from feedgym.engine.mechanisms.bursts import Bursts
from feedgym.engine.mechanisms.creator_churn import CreatorChurn
from feedgym.engine.mechanisms.dynamic_edges import DynamicEdges
from feedgym.engine.mechanisms.multiple_interactions import MultipleInteractions
from feedgym.engine.mechanisms.outside_views import OutsideViews
from feedgym.engine.mechanisms.quality import Quality
from feedgym.engine.mechanisms.rates import Rates
from feedgym.engine.mechanisms.reader_churn import ReaderChurn
from feedgym.engine.mechanisms.relevance_decay import RelevanceDecay
from feedgym.engine.mechanisms.shares import Shares
from feedgym.engine.mechanisms.single_interaction import SingleInteraction
from feedgym.engine.mechanisms.tastes import Tastes
from feedgym.engine.mechanisms.turnover import Turnover
from feedgym.engine.state.mechanism import check_mechanism_bases
from feedgym.engine.state.simulation_state import declare_table, make_record_dtype
from feedgym.utils import limits
from feedgym.utils.errors import format_unknown_name
from feedgym.utils.fields import (
    PoolSizes,
    Precondition,
    ValidatedModel,
    Weights,
    probability_field,
    setting_field,
)
from feedgym.utils.paper_constants import REINFORCEMENT_AGE, WINDOW
from feedgym.utils.stored_formats import check_format_version

FORMAT_VERSION = 2
PAPER_TOPOLOGIES = ("barabasi_albert", "erdos_renyi")
GENERATED_TOPOLOGIES = (*PAPER_TOPOLOGIES, "heavy_tailed")
IN_MEMORY_TABLE = "table"  # the value of `users` when the scenario holds a DataFrame
IN_MEMORY_GRAPH = "graph"  # the value of `topology` when the scenario holds a NetworkX graph
HOURLY_ACTIVITY = (23, 21, 20, 20, 18, 17, 17, 18, 20, 20, 21, 22,
                   24, 27, 30, 32, 32, 32, 32, 31, 30, 29, 27, 25)  # fmt: skip

# The stored settings of every release have these keys. Hand-written ones are assumed not to.
_ALWAYS_STORED = set(
    """preset reward record_impressions n_users days rounds_per_day activity activity_sigma
    hourly_activity n_topics n_interests topology attachments edge_probability directed groups
    communities minority_share homophily home_topic_weight window feed_size pools""".split()  # noqa: SIM905
)


def is_stored(values: dict[str, Any]) -> bool:
    return values.keys() >= _ALWAYS_STORED


def _require_topology(name: str) -> Precondition:
    return Precondition(f"topology={name!r}", lambda settings: settings.topology == name)


_BARABASI_ALBERT = _require_topology("barabasi_albert")
_HEAVY_TAILED = _require_topology("heavy_tailed")
_GENERATED = Precondition("a generated topology", lambda s: s.topology in GENERATED_TOPOLOGIES)
_COMMUNITIES = Precondition(
    "communities above 1", lambda s: _GENERATED.holds(s) and s.communities > 1
)
_GENERATED_GROUPS = Precondition(
    _COMMUNITIES.description, lambda s: _GENERATED.holds(s) and (s.communities > 1 or s.users)
)
_GROUPS = Precondition("groups", lambda s: s.communities > 1 or s.users or not _GENERATED.holds(s))
_UNDEREXPOSED = Precondition("the pool underexposed", lambda s: s.pools.get("underexposed", 1))


class CoreSettings(ValidatedModel):
    """The settings that belong to no mechanism. Each mechanism declares its own."""

    preset: str = setting_field("paper", "The preset that supplies defaults for all other settings")
    reward: Weights = setting_field({"relevance": 1.0}, "Weight of each reward term", min_length=1)
    record_impressions: bool = setting_field(False, "Record every impression, for `impressions()`")
    features: tuple[str, ...] | None = setting_field(None, "Feature columns; if unset, `FEATURES`")
    identities: bool = setting_field(False, "Whether ids and feedback are in the observation")

    # Population and time
    n_users: int = setting_field(1000, "User count; a graph sets it", ge=1, le=limits.MAX_USERS)
    days: int = setting_field(60, "Episode length in days", ge=1)
    warm_up_days: int = setting_field(0, "Days simulated before the episode, as its history", ge=0)
    users: str | None = setting_field(None, "A user table; missing values are sampled")
    rounds_per_day: int = setting_field(24, "Number of steps per day", ge=1)
    activity: float = setting_field(0.033, "Mean fraction of users active per round", gt=0, le=1)
    activity_sigma: float = setting_field(0.4, "Standard deviation of log activity", ge=0, le=5)
    hourly_activity: tuple[Annotated[float, Field(ge=0)], ...] = setting_field(
        HOURLY_ACTIVITY, "Relative activity by time of day", min_length=1
    )
    n_topics: int = setting_field(10, "Number of topics", ge=1, le=10_000)
    n_interests: int = setting_field(3, "Distinct topics of interest per user", ge=1, le=100)

    # Network
    topology: str = setting_field(
        "barabasi_albert", "`barabasi_albert`, `erdos_renyi`, `heavy_tailed` or a graph file"
    )
    attachments: int | None = setting_field(
        None, "Barabási–Albert m; if unset, min(10, users − 1)", _BARABASI_ALBERT, ge=1
    )
    edge_probability: float | None = probability_field(
        None, "Erdős–Rényi p; if unset, min(1, 20 / users)", _require_topology("erdos_renyi")
    )
    mean_followers: float = setting_field(
        20.0, "Mean follower count, in `heavy_tailed`", _HEAVY_TAILED, ge=0
    )
    followers_sigma: float = setting_field(
        2.5, "Standard deviation of log followers, in `heavy_tailed`", _HEAVY_TAILED, ge=0, le=10
    )
    directed: bool | None = setting_field(None, "Whether the graph file is directed")
    groups: str | None = setting_field(None, "A file of group labels for the graph file")
    communities: int = setting_field(
        1, "Number of groups in a generated graph, at most one per user", _GENERATED, ge=1, le=1000
    )
    minority_share: float = setting_field(
        0.1, "Fraction of users in community 0", _COMMUNITIES, gt=0, lt=1
    )
    homophily: float = setting_field(
        0.0, "Probability of rejecting a cross-community edge", _GENERATED_GROUPS, ge=0, le=0.99
    )
    home_topic_weight: float = setting_field(
        1.0, "Sampling weight of a group's own topics as interests", _GROUPS, ge=1, le=1000
    )

    # Feeds
    window: int = setting_field(WINDOW, "Age in rounds at which an item expires", ge=2)
    feed_size: int = setting_field(10, "Number of slots per feed", ge=1, le=limits.MAX_FEED_SIZE)
    pools: PoolSizes = setting_field({}, "Non-default candidate generator sizes; 0 disables one")
    count_comments: bool = setting_field(False, "Whether direct comments count as popularity")
    neighbours: int = setting_field(50, "Neighbourhood size of user-based CF", ge=1, le=10_000)
    recent_likers: int = setting_field(64, "Number of latest likers paired with each like", ge=1)
    underexposed_share: float = setting_field(
        0.25, "Fraction of creators that count as underexposed", _UNDEREXPOSED, gt=0, le=1
    )
    reinforcement_age: int = setting_field(
        REINFORCEMENT_AGE, "The item age t_p up to which popularity counts as early", ge=1
    )

    # User behaviour
    post_probability: float = probability_field(0.3, "Probability that an active user posts")
    comments_are_items: bool = setting_field(True, "Whether comments are items that feeds can show")
    exposure_memory: float = setting_field(
        7.0, "Time constant of recent exposure in days", ge=0.1, le=1e4
    )

    # Latent relevance
    relevance_bias: float = setting_field(-2.0, "Base log odds of relevance", ge=-20, le=20)
    topic_bonus: float = setting_field(1.5, "Log odds added for a topic of interest", ge=-20, le=20)
    follow_bonus: float = setting_field(1.0, "Log odds added for a followed creator", ge=-20, le=20)
    author_quality_sigma: float = setting_field(
        0.5, "Standard deviation of creator quality", ge=0, le=5
    )
    item_quality_sigma: float = setting_field(
        0.5, "Standard deviation of item-specific quality", ge=0, le=5
    )
    repeat_factor: float = probability_field(0.5, "Relevance multiplier for an item already shown")


# Within a phase of the round, the mechanisms' hooks run in this order. Results depend on it.
MECHANISM_ORDER = (
    Rates,
    Quality,
    Bursts,
    Tastes,
    RelevanceDecay,
    Attention,
    SingleInteraction,
    MultipleInteractions,
    OutsideViews,
    Shares,
    DynamicEdges,
    CreatorChurn,
    ReaderChurn,
    Bait,
    Turnover,
)


class Settings(
    CoreSettings, Rates, Quality, Bursts, Tastes, RelevanceDecay, Attention, SingleInteraction,
    MultipleInteractions, OutsideViews, Shares, DynamicEdges, CreatorChurn, ReaderChurn, Bait,
    Turnover,
):  # fmt: skip
    """Immutable settings, such as `Settings(preset="published", days=14)`.

    Args:
        **values: Settings by name. They override the values of `preset`.
    """

    def __init__(self, **values: Any) -> None:
        preset = values.get("preset", "paper")
        if not isinstance(preset, str) or preset not in PRESETS:
            raise ValueError(format_unknown_name("preset", preset, PRESETS))
        for name in ("topology", "groups", "users"):
            if isinstance(values.get(name), os.PathLike):
                values[name] = os.fspath(values[name])
        super().__init__(**{**PRESETS[preset], **values})
        if not is_stored(values):
            self.check_effect(values, PRESETS[preset])

    def check_effect(self, names: Iterable[str], previous: dict[str, Any]) -> None:
        """Reject a setting in `names` that differs from `previous` but fails its precondition."""
        for name in names:
            field = type(self).model_fields[name]
            if getattr(self, name) != previous.get(name, field.default):
                for rule in field.metadata:
                    if isinstance(rule, Precondition) and not rule.holds(self):
                        raise ValueError(
                            f"{name} can have no effect here: it needs {rule.description}"
                        )

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.several_reactions:
            if self.comments_are_items or not self.relevance_response:
                raise ValueError(
                    "several_reactions needs relevance_response=True and comments_are_items=False"
                )
            if self.like_rate + self.comment_rate + self.share_rate > 1 + 1e-9:
                raise ValueError("like_rate, comment_rate and share_rate sum to more than 1")
        elif self.post_probability + self.comment_probability > 1 + 1e-9:
            raise ValueError("post_probability and comment_probability sum to more than 1")
        if self.like_probability + self.dislike_probability > 1 + 1e-9:
            raise ValueError("like_probability and dislike_probability sum to more than 1")
        if self.n_interests > self.n_topics:
            raise ValueError(f"n_interests ({self.n_interests}) exceeds n_topics ({self.n_topics})")
        if not any(self.hourly_activity):
            raise ValueError("hourly_activity is zero in every hour")
        if self.topology == "barabasi_albert" and (self.attachments or 0) >= self.n_users:
            raise ValueError(f"attachments={self.attachments} must be below n_users={self.n_users}")
        limits.check_limit("rounds", self.warm_up_rounds + self.rounds, limits.MAX_ROUNDS)
        return self

    @property
    def rounds(self) -> int:
        return self.days * self.rounds_per_day

    @property
    def warm_up_rounds(self) -> int:
        return self.warm_up_days * self.rounds_per_day

    def to_json(self) -> str:
        """Serialize the settings.

        Returns:
            JSON with every value, and a key "saved" with which `from_json` validates edits.
        """
        saved = {"preset_crc32": _hash_preset(self.preset), "changed": self._list_changed_names()}
        values = {"format_version": FORMAT_VERSION, **self.model_dump(), "saved": saved}
        return json.dumps(values, indent=2)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Deserialize settings, and reject an edit that can have no effect.

        Args:
            text: The output of `to_json`, or a subset of its keys.

        Returns:
            The validated settings.
        """
        values = json.loads(text.removeprefix("\ufeff"))
        version = values.pop("format_version", None) if isinstance(values, dict) else None
        check_format_version("the settings JSON", version, FORMAT_VERSION)
        saved = values.pop("saved", None)
        settings = cls(**values)
        if saved is not None:
            settings._check_edits(values.keys(), saved)
        elif version == 1 and is_stored(values):
            warn_if_preset_is_overridden(settings)
        return settings

    def _list_changed_names(self, preset: str | None = None) -> list[str]:
        """Return the settings whose values differ from those of `preset`, by default its own."""
        base = Settings(preset=preset or self.preset)
        return [name for name, value in self if name != "preset" and value != getattr(base, name)]

    def _check_edits(self, listed_names: Collection[str], saved: Any) -> None:
        """Validate the edits to a settings file as `make_scenario` validates keywords."""
        try:
            preset = {_hash_preset(name): name for name in PRESETS}[saved["preset_crc32"]]
            saved_changes = set(saved["changed"])
        except (KeyError, TypeError):
            raise ValueError(f'the key "saved" is corrupt ({saved!r}): delete it') from None
        changes = [name for name in self._list_changed_names(preset) if name in listed_names]
        # These still have the old preset's values, and would override the new preset's.
        if set(self._list_changed_names()) - {*changes, *saved_changes}:
            values = self.model_dump(include={"preset", *changes})
            raise ValueError(
                f"preset was edited from {preset!r} to {self.preset!r}, but the file still lists "
                f"the values of {preset!r}, which override it. Replace the file's contents with "
                f"{json.dumps({'format_version': FORMAT_VERSION, **values})}"
            )
        edited_names = [name for name in changes if name not in saved_changes]
        self.check_effect(edited_names, PRESETS[self.preset])


def _hash_preset(name: str) -> int:
    """Unlike a second copy of the name, a hash is not changed by search and replace."""
    return zlib.crc32(name.encode())


check_mechanism_bases(Settings)

# Compiled code reads these from the state's `settings` record, with NaN for None.
_DTYPE_BY_ANNOTATION: dict[Any, str] = {int: "i8", float: "f8", float | None: "f8", bool: "?"}
_NUMERIC_DTYPES = {
    name: _DTYPE_BY_ANNOTATION[field.annotation]
    for name, field in Settings.model_fields.items()
    if field.annotation in _DTYPE_BY_ANNOTATION
}


def _get_numeric_values(sizes: Any) -> tuple[Any, ...]:
    values = (getattr(sizes.settings, name) for name in _NUMERIC_DTYPES)
    return tuple(math.nan if value is None else value for value in values)


declare_table("settings", make_record_dtype(**_NUMERIC_DTYPES), start=_get_numeric_values)
