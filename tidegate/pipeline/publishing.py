"""What follows a batch's commit: moving its files into place. Any driver can do it, any number of times."""

import errno
import os
import shutil
from contextlib import suppress

from tidegate.files import sync
from tidegate.stores.ledger import BatchFile, Ledger


def finish_committed(ledger: Ledger) -> None:
    for batch, files in ledger.unfinished().items():
        for file in files:
            _move(file)
        for folder in {file.path.parent for file in files}:
            sync(folder)
        ledger.finish(batch)


def _move(file: BatchFile) -> None:
    file.path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):  # an earlier try has moved it
        try:
            file.staged_path.replace(file.path)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            draft = file.path.with_name(f".{file.path.name}.{os.getpid()}")
            shutil.copyfile(file.staged_path, draft)
            sync(draft)
            draft.replace(file.path)
            file.staged_path.unlink()
