"""Made-up data, for `orefold generate` and the benchmarks."""
