"""The lock, the staging and the threads that builds, exports and runs share."""

import threading

import pytest

from corpusforge import CorpusforgeError
from corpusforge.storage.location import Disk, locate
from corpusforge.storage.lock import locked
from corpusforge.storage.publish import staged
from corpusforge.storage.threads import work_ahead
from tests.engine.support import contents, interrupt_move
from tests.s3 import bucket  # noqa: F401


@pytest.mark.parametrize("kind", ["disk", "s3"])
def test_a_disk_and_an_object_store_answer_alike(kind, request, tmp_path):
    folder = locate(tmp_path if kind == "disk" else request.getfixturevalue("bucket").url) / "out"
    assert not folder.exists() and folder.names() == []
    (folder / "a/one").write_bytes(b"tide")
    with pytest.raises(KeyError), (folder / "a/one").writing() as partial:
        partial.write_bytes(b"half")
        raise KeyError
    (folder / "a/one").move_to(folder / "b/two")
    (folder / "a/one").remove()
    assert (folder / "b").sizes() == {"two": 4} and (folder / "a").names() == []
    assert (folder / "b").is_dir() and (folder / "b/two").read_buffer() == b"tide"
    (folder / "b").remove_if_empty()
    assert (folder / "b/two").is_file()
    folder.remove_tree()
    assert not (folder / "b/two").exists()


def test_a_lock_keeps_a_second_writer_out_and_leaves_nothing(tmp_path):
    hidden = locate(tmp_path) / "new/out/.hidden"
    with locked(hidden, "run", "out"):
        with pytest.raises(CorpusforgeError, match="another run is writing to out"):
            locked(hidden, "run", "out").__enter__()
        assert hidden.names() == ["lock"]
    assert not contents(tmp_path)


@pytest.mark.parametrize("last_move", ["config", "weights"])
def test_the_marker_is_never_there_without_the_rest(tmp_path, monkeypatch, last_move):
    folder = locate(tmp_path)
    interrupt_move(monkeypatch, Disk, f"/{last_move}")
    with pytest.raises(KeyboardInterrupt), staged(folder / ".stage", folder, "config") as stage:
        for name in "config", "weights":
            (stage / name).write_text(name)
    assert contents(tmp_path) == ({"weights": b"weights"} if last_move == "config" else {})


def test_work_ahead_is_bounded_and_an_error_waits_for_what_is_running():
    begun, finished, second_runs = [], [], threading.Event()

    def work(number):
        begun.append(number)
        if number == 0:
            second_runs.wait(30)
            raise KeyError
        second_runs.set()
        threading.Event().wait(0.05)
        finished.append(number)

    with pytest.raises(KeyError):
        list(work_ahead(work, range(100), threads=2))
    assert 1 in finished and sorted(begun) == [0, *sorted(finished)] and max(begun) <= 4
