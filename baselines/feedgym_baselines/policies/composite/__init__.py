"""Policies that are composed of other policies."""
