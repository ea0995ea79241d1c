"""Searching every stored byte. It shares no code with the erasure."""

import base64
import gzip
import io
import re
from contextlib import suppress

import pyarrow.parquet as pq


def forms_of(data):
    """The bytes as they lie, unpacked, and with whatever is in base64 decoded."""
    forms = [data]
    if data.startswith(b"\x1f\x8b"):
        forms.append(gzip.decompress(data))
    if data.startswith(b"PAR1"):
        forms.append(repr(pq.ParquetFile(io.BytesIO(data)).read().to_pydict()).encode())
    for each in re.findall(rb'"([A-Za-z0-9+/]{8,}={0,2})"', forms[-1]):
        with suppress(ValueError):
            forms.append(base64.b64decode(each))
    return forms


def holders(stored, *words):
    """The names of the files in which any of the words is."""
    return sorted(
        name
        for name, data in stored.items()
        if any(word.encode() in form for form in (name.encode(), *forms_of(data)) for word in words)
    )


def in_folder(folder):
    """Without the files that a test loads."""
    files = (each for each in folder.rglob("*") if each.is_file() and not each.name.startswith("events."))
    return {str(each.relative_to(folder)): each.read_bytes() for each in files}


def in_bucket(s3, bucket):
    """Every version of every object."""
    client = s3.server.client()
    return {
        f"{each['Key']} {each['VersionId']}": client.get_object(
            Bucket=bucket, Key=each["Key"], VersionId=each["VersionId"]
        )["Body"].read()
        for each in client.list_object_versions(Bucket=bucket).get("Versions", ())
    }


def in_database(postgresql, name):
    """Every row of every table."""
    with postgresql.server.connect(name) as sql:
        tables = sql.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        return {
            f"{name}/{table}": repr(
                sql.execute(f'SELECT own::text FROM "{table}" AS own').fetchall()
            ).encode()
            for (table,) in tables
        }


def kinds(names):
    """The first part of each path, below the home."""
    return {each.removeprefix("home/").partition("/")[0] for each in names}
