import time


def wait_for(condition, seconds=60):
    """Poll until `condition()` is true, and return its value."""
    began = asked = time.monotonic()
    while not (value := condition()):
        now = time.monotonic()
        assert now - began < seconds, f"still {value!r} after {seconds}s"
        # Asking must not take the CPU from what is waited for: some conditions start a process.
        time.sleep(min(max(0.05, 8 * (now - asked)), max(0.05, (now - began) / 4), 1))
        asked = time.monotonic()
    return value


class Clock:
    def __init__(self, now=0.0):
        self.now = now

    def __call__(self):
        return self.now
