"""The parts of the tracker's benchmark."""
