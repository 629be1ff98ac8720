"""Job execution, serialization and result storage."""
