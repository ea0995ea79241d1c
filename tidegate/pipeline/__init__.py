"""Four stages on Spark, with one commit point per batch. They serve the stream, `load` and replays."""
