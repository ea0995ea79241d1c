"""The parts of the benchmark of assignment by load."""
