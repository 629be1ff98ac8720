"""Names, functions and trained models, converted to policies."""
