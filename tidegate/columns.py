"""SQL over one Arrow table, for what Arrow itself lacks, such as hashes and lenient JSON."""

import os
from functools import cache
from typing import Any

import duckdb

from tidegate import duck


def select(query: str, given: Any, parameters: object = None) -> Any:
    """The query reads the table `given`."""
    with _database(os.getpid()).cursor() as database:
        database.register("given", given)
        return duck.to_arrow(database, query, parameters)


@cache
def _database(_process: int) -> duckdb.DuckDBPyConnection:
    """Opening one takes longer than a small file's whole query."""
    return duck.connect(threads=1)
