import signal

import psutil

from tests.support.waiting import wait_for


def gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))


def descendants(background, containing=""):
    """The live processes under one that the test started, whose command line holds this text."""
    found = []
    for process in psutil.Process(background.pid).children(recursive=True):
        try:
            if (line := " ".join(process.cmdline())) and containing in line:
                found.append(process)
        except psutil.Error:
            continue
    return found


def freeze(process):
    """The signal takes a moment to reach every thread."""

    def stopped():
        try:
            threads = psutil.Process(process.pid).threads()
            return all(psutil.Process(each.id).status() == psutil.STATUS_STOPPED for each in threads)
        except psutil.NoSuchProcess:  # a thread has just ended
            return False

    process.signal(signal.SIGSTOP)
    wait_for(stopped)
