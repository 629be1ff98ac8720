"""Frames for `render`. Only `metric_history` is imported before the first frame is requested."""
