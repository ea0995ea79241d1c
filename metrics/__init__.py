"""Readers of the outside world, and the Prometheus exposition. Internal."""
