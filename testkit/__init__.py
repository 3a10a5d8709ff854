"""Simulated rigs and generated files that both the tests and the benchmarks use."""
