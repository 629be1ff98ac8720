"""The columns of the observation."""
