"""Our own consumer loop, which runs a Python handler."""
