"""Support for settings files of format 1, which lack the key "saved"."""

import warnings
from typing import Any


def warn_if_preset_is_overridden(settings: Any) -> None:
    """Format 1 cannot distinguish an edited `preset` from one whose values were all overridden."""
    defaults, preset = type(settings)(), type(settings)(preset=settings.preset)
    names = {name for name, value in preset if value != getattr(defaults, name)} - {"preset"}
    if names and all(getattr(settings, name) != getattr(preset, name) for name in names):
        warnings.warn(
            f"preset={settings.preset!r} has no effect, as the file overrides every value that it "
            "sets. To apply it, delete the settings that it should supply.",
            stacklevel=3,
        )
