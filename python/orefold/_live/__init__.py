"""This package follows a growing file into a cube, and serves a cube."""
