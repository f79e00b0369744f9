"""This package draws an HTML page for each fit, with no script and nothing to load."""
