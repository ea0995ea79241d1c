"""The process on each node that reports its health and follows the plan."""
