"""The cube, and the rows that it takes."""
