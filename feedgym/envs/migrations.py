"""The entry points that stored Minari datasets name."""

MOVED_MODULES = {
    "feedgym.env": "feedgym.envs.ranking",
    "feedgym.loop": "feedgym.envs.popularity_loop",
    "feedgym.weights_env": "feedgym.envs.weights",
    "feedgym.views": "feedgym.envs",
    "feedgym.views.daily": "feedgym.envs.daily",
    "feedgym.views.loop": "feedgym.envs.popularity_loop",
    "feedgym.views.weights": "feedgym.envs.weights",
}
