"""Evaluation of policies. A run is one policy, scenario and seed."""
