"""The viewer of the ranking environments: the follow graph, coloured by impression count."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm

from feedgym.envs.rendering.canvas import Canvas, subsample_evenly
from feedgym.envs.rendering.lorenz import compute_lorenz_curves
from feedgym.envs.rendering.metric_history import MetricHistory
from feedgym.simulation.episode import Simulation
from feedgym.utils.array_types import Array

MAX_NODES, MAX_EDGES = 1000, 1000  # larger graphs are subsampled
_GOLDEN_FRACTION = (5**0.5 - 1) / 2


class NetworkViewer(Canvas):
    def __init__(self, simulation: Simulation, history: MetricHistory) -> None:
        self._simulation = simulation
        rounds_per_day = simulation.settings.rounds_per_day
        super().__init__(history, ("contents", "creators"), "Day", rounds_per_day)

    def draw_main_panel(self, axes: Axes) -> None:
        network = self._simulation.network
        user_count, followers = len(network.ids), network.count_followers()
        self._users = subsample_evenly(np.argsort(-followers, kind="stable"), MAX_NODES)
        positions = _compute_spiral_layout(network.groups[self._users])

        node_by_user = np.full(user_count, -1, np.int32)
        node_by_user[self._users] = np.arange(len(self._users))
        edges = node_by_user[network.ends].reshape(-1, 2)
        edges = subsample_evenly(edges[(edges >= 0).all(axis=1)], MAX_EDGES)
        axes.add_collection(LineCollection(list(positions[edges]), colors="0.85", linewidths=0.3))

        relative_degree = (followers[self._users] + 1) / (followers.mean() + 1)
        self._nodes = axes.scatter(
            positions[:, 0],
            positions[:, 1],
            s=np.minimum(relative_degree**0.7 * 12_000 / max(len(positions), 150), 200),
            c=np.ones(len(positions)),
            cmap=colormaps["viridis"].with_extremes(bad="0.75"),
            norm=LogNorm(1 / 8, 8),
            linewidths=0,
        )
        self.animated.append(self._nodes)
        sample = f"{len(positions):,} of {user_count:,} users"
        subject = sample if len(positions) < user_count else "Users"
        axes.set_position((0.01, 0.02, 0.3, 0.83))
        axes.set(title=f"{subject}, hubs in the middle", aspect="equal")
        axes.set(xlim=(-1.04, 1.04), ylim=(-1.04, 1.04))
        axes.set_axis_off()
        colorbar_axes = self.figure.add_axes((0.315, 0.14, 0.008, 0.62))
        colorbar = self.figure.colorbar(self._nodes, colorbar_axes)
        colorbar.set_ticks([1 / 8, 1 / 2, 1, 2, 8], labels=["≤⅛", "½", "1", "2", "≥8"])
        colorbar.set_label("Impressions ÷ creators' mean (grey: none)", labelpad=0)
        colorbar.minorticks_off()

    def update_main_panel(self, latest: dict[str, float]) -> tuple[str, dict[str, Array]]:
        state = self._simulation.get_public_state()
        impressions = state.creator_impressions
        inverse_mean = np.count_nonzero(state.contents_created) / max(impressions.sum(), 1)
        self._nodes.set_array(impressions[self._users] * inverse_mean)
        caption = (
            f"day {state.round / state.settings.rounds_per_day:4.1f}   "
            f"content Gini {latest['content_gini']:.3f}   "
            f"creator Gini {latest['creator_gini']:.3f}   relevance {latest['relevance']:.3f}"
        )
        return caption, compute_lorenz_curves(self._simulation)


def _compute_spiral_layout(groups: Array) -> Array:
    """Return positions in the unit disc, from the centre outwards, with a sector per group."""
    _, group, members = np.unique(groups, return_inverse=True, return_counts=True)
    rank = np.empty(len(groups))
    rank[np.argsort(group, kind="stable")] = np.concatenate([np.arange(n) for n in members])
    arc = (np.cumsum(members) - members)[group] + members[group] * (rank * _GOLDEN_FRACTION % 1)
    angle = 2 * np.pi * arc / len(groups)
    radius = np.sqrt((np.arange(len(groups)) + 0.5) / len(groups))
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
