"""A study's report: figure selection, plotting and the page."""
