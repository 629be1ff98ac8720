"""The values of the info dictionary."""
