"""The simulation's tables, and the declaration of hooks, generators, features and metrics."""
