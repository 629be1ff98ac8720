"""Optional user behaviour. Each module declares one mechanism: its settings, tables and hooks."""
