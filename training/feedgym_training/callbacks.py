"""Callbacks for any Stable-Baselines3 model on a feedgym environment."""

from stable_baselines3.common.callbacks import BaseCallback


class VisibilityMetrics(BaseCallback):
    """Logs each completed episode's metrics as `visibility/<name>`, and stores them in `latest`."""

    def __init__(self) -> None:
        super().__init__()
        self.latest: dict[str, float] = {}

    def _on_step(self) -> bool:
        for done, info in zip(self.locals["dones"], self.locals["infos"], strict=True):
            if done:
                self.latest = {}
                for name, value in info.items():
                    if isinstance(value, float) and not name.startswith("reward/"):
                        self.latest[name] = value
                        self.logger.record_mean(f"visibility/{name}", value)
        return True
