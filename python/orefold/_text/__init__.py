"""Delimited text and JSON Lines. They are cut into blocks of whole rows, which pyarrow parses side by side."""
