"""The parts of the pipeline's benchmark."""
