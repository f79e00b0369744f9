"""This package runs a user's per-row Python function as a pass. Numba is imported only when one is compiled."""
