"""The job manager: the one way in which background work runs."""
