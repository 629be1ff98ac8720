"""Trained rankers in NumPy, their file format and the pretrained files."""
