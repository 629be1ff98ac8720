"""Settings, presets, tasks and scenarios."""
