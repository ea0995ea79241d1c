"""Config, readings, plans and traces, as plain frozen types."""
