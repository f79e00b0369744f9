"""A cube that follows a growing file, and its server."""
