"""Runs as data for offline learning."""
