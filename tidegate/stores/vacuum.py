"""SQLite keeps what was deleted or overwritten in its file's free pages, and in its write-ahead log."""

import sqlite3


def vacuum(sql: sqlite3.Connection) -> None:
    """Writes the file anew, with only what its tables hold. No transaction may be open."""
    sql.execute("VACUUM")
    if sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("a reader keeps its write-ahead log from being emptied")
