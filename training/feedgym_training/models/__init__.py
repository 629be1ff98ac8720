"""Stable-Baselines3 policies for the full action."""
