"""The pipeline's driver beside a bare Structured Streaming job, on a standalone cluster."""
