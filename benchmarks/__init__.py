"""Benchmarks. Each prints its figures beside their baselines and goals, and fails if it misses one."""
