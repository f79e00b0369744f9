"""This package has the cube, and reads the rows that it takes."""
