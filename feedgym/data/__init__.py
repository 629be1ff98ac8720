"""Readers and writers of external data: graphs, group labels, user tables and logs."""
