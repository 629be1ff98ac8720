"""Shared report components: the page, its directory, figure styles and descriptions."""
