"""The parts of the `fleet` benchmark."""
