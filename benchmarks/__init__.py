"""Benchmarks of vicinal beside its peers. See ``python -m benchmarks --help``."""
