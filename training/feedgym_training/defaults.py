"""Defaults shared by the functions and the CLI, which starts without importing torch."""

TRAINING_SEEDS = 3
VALIDATION_SEEDS = 3
TEST_SEEDS = 10
STRENGTHS = (0.1, 0.2, 0.4, 1.0)
COST = "weighted_creator_gini"
