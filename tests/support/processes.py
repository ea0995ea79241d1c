import psutil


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
