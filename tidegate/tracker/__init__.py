"""Recording traces, keeping their files in order, and finding an event's trail."""
