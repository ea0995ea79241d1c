"""The long-running coordinator: observe, decide, apply."""
