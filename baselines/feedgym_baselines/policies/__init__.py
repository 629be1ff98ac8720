"""The policy interface, its runtime and the built-in policies."""
