import time


def wait_for(condition, seconds=60):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {seconds}s"
        time.sleep(0.05)
    return value


class Clock:
    def __init__(self, now=0.0):
        self.now = now

    def __call__(self):
        return self.now
