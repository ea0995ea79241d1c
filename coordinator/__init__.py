"""The daemon, its sizing rules and the command line. Internal: nothing here is public API."""
