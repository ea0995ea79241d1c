"""What the daemon serves over HTTP: probes, metrics, the JSON API, and the console on top of it."""
