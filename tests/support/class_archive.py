"""Spark's classes, parsed once. A JVM that maps them starts on about three fifths of the CPU."""

import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from coordinator.sandbox.process import TIDEGATE
from tidegate.downloads.cache import cached
from tidegate.downloads.java import java_home
from tidegate.downloads.maven import spark_home

_QUIET = "-Xlog:cds*=off"  # a JVM that cannot use the archive goes on without it


def jvm_options():
    jars = spark_home() / "jars"
    made_for = hashlib.sha256(f"{java_home()} {jars} {jars.stat().st_mtime}".encode()).hexdigest()[:8]
    folder = cached(f"spark-classes-{made_for}", "an archive of Spark's classes", _record, tool="spark")
    return f"-XX:SharedArchiveFile={folder / 'spark.jsa'} {_QUIET}"


def _record(folder, _report):
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "events.jsonl").write_text('{"id": "a", "amount": 1}\n')
        subprocess.run(
            [*TIDEGATE, "load", "events.jsonl", "--into", "rows", "--table", "events", "--home", "home"],
            cwd=scratch,
            env=os.environ
            | {"SPARK_SUBMIT_OPTS": f"-XX:ArchiveClassesAtExit={folder / 'spark.jsa'} {_QUIET}"},
            # The JVM writes it after the command has ended, and holds these pipes until then.
            capture_output=True,
            timeout=600,
            check=True,
        )
    assert (folder / "spark.jsa").exists()
