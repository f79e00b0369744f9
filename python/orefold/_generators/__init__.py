"""This package makes synthetic data, for `orefold generate` and the benchmarks."""
