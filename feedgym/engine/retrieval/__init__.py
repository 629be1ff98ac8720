"""Candidate generators, which the settings call pools."""
