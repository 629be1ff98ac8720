"""Enforces a policy's declarations, delivers its feedback and converts its scores to actions."""
