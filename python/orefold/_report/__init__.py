"""One page for each fit, with no script and nothing to load."""
