"""`tidegate simulate`: the daemon's own decisions, replayed over a load trace on a queue model."""
