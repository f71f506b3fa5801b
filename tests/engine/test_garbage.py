"""A build collects garbage less often, and leaves the caller's settings as it found them."""

import gc

import pytest

from corpusforge import CorpusforgeError
from corpusforge.garbage import RARELY
from tests.building import made_up_texts
from tests.engine.support import After, build


@pytest.fixture(autouse=True)
def restored_thresholds():
    before = gc.get_threshold()
    yield
    gc.set_threshold(*before)


@pytest.mark.parametrize(("own", "expected"), [(700, RARELY), (0, 0), (10**7, 10**7)])
def test_the_threshold_is_raised_only_during_a_build(tmp_path, own, expected):
    gc.set_threshold(own)
    before, seen = gc.get_threshold(), []
    progress = After("Tokenising", 1, lambda: seen.append(gc.get_threshold()[0]))
    build(made_up_texts(40), tmp_path / "out", progress=progress)
    assert seen == [expected] and gc.get_threshold() == before


def test_a_refused_build_restores_it(tmp_path):
    gc.set_threshold(700)
    with pytest.raises(CorpusforgeError, match="no such file"):
        build(tmp_path / "missing.jsonl", tmp_path / "out")
    assert gc.get_threshold()[0] == 700
