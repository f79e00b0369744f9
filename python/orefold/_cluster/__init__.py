"""This package works on rows that several processes hold: the ranks of MPI, or the workers of Dask."""
