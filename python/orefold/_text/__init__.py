"""This package reads delimited text and JSON Lines, in blocks of whole rows that pyarrow parses in parallel."""
