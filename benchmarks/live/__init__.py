"""The parts of the `live_sizing` benchmark."""
