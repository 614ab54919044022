"""Helpers for SQLite."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

# Fewer rows than fill this many statements would not repay compiling a long one.
_STATEMENTS = 16


def existing(path: Path) -> closing[sqlite3.Connection]:
    """For reading. A read-only connection would leave a journal, which passes for an open file."""
    return closing(sqlite3.connect(address_of(path), uri=True))


def address_of(path: Path) -> str:
    return f"{path.absolute().as_uri()}?mode=rw"


def insert(database: sqlite3.Connection, target: str, rows: np.ndarray) -> None:
    """Many rows to a statement, since each statement gives up the GIL and then waits for it."""
    width = rows.shape[1]
    most = min(database.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER), 8192) // width
    step = min(len(rows) // _STATEMENTS + 1, most)
    for start in range(0, len(rows), step):
        some = rows[start : start + step]
        marks = ",".join([f"({','.join('?' * width)})"] * len(some))
        database.execute(f"INSERT {target} VALUES {marks}", some.ravel().tolist())


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
