"""The `feedgym` command."""
