"""The parts of the ingestion benchmark."""
