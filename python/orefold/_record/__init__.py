"""This package keeps the record of the files that a cube has read."""
