"""The paper's item ages in hourly rounds: defaults for settings and for statistics of logs."""

WINDOW = 72
REINFORCEMENT_AGE = 10
