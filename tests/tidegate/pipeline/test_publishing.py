from contextlib import closing

import pytest

from tidegate.pipeline.publishing import finish_committed
from tidegate.stores.ledger import Batch, BatchFile, Ledger, Owner


@pytest.mark.parametrize("already_moved", [0, 1, 2])
def test_a_successor_finishes_a_committed_batch_from_any_point(tmp_path, already_moved):
    (tmp_path / "out").mkdir()
    files = [BatchFile("events", tmp_path / f"staged{n}", tmp_path / "out" / f"{n}", 1, 1) for n in range(2)]
    for number, file in enumerate(files):
        (file.path if number < already_moved else file.staged_path).write_text(str(number))
    with closing(Ledger(tmp_path / "ledger.db")) as ledger:
        ledger.commit(Owner("main", "dead"), Batch(id="a", ranges={}, files=tuple(files)))
        finish_committed(ledger)
        assert ledger.unfinished() == {}
    assert {path.name: path.read_text() for path in (tmp_path / "out").iterdir()} == {"0": "0", "1": "1"}
    assert list(tmp_path.glob("staged*")) == []
