"""Spark's parent of Python workers, which start about two seconds sooner from here."""

import sys
from pathlib import Path


def without_own_archives(search_path: list[str]) -> list[str]:
    """Spark puts its zipped sources first, and each worker would compile them again.

    Where Spark's home is the installed pyspark, the same code is further down the path, compiled.
    """
    homes = {Path(entry, "pyspark").resolve() for entry in search_path}
    return [entry for entry in search_path if homes.isdisjoint(Path(entry).resolve().parents)]


if __name__ == "__main__":
    sys.path[:] = without_own_archives(sys.path)
    from pyspark import daemon

    daemon.manager()
