"""The record of the files that a cube has read."""
