"""A Java that Kafka and Spark can run on."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

from tidegate.downloads.conda import conda_prefix

OLDEST = 17


@cache
def java_home() -> Path:
    """The machine's own Java if it is recent enough, and otherwise conda-forge's."""
    named = os.environ.get("JAVA_HOME")
    for candidate in (named and f"{named}/bin/java", shutil.which("java")):
        if candidate and (home := _home_if_recent(candidate)):
            return home
    return conda_prefix("openjdk=21") / "lib" / "jvm"


def java() -> str:
    return str(java_home() / "bin" / "java")


def _home_if_recent(program: str) -> Path | None:
    try:
        command = [program, "-XshowSettings:properties", "-version"]
        settings = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False).stderr
    except (OSError, subprocess.TimeoutExpired):
        return None
    version = re.search(r"java\.specification\.version = (\d+)", settings)
    home = re.search(r"java\.home = (.+)", settings)
    return Path(home[1]) if version and home and int(version[1]) >= OLDEST else None
