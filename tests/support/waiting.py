import time


def wait_for(condition, what="the condition", seconds=90, pause=0.03):
    """Return the first true value of `condition`, or fail at the deadline."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value
