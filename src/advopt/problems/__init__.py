"""Simulators and test functions with known answers, used by the configs, tests and benchmarks."""
