"""A kernel is never loaded from the cache after an edit to something that it imports."""

import runpy
import sys
from types import SimpleNamespace

import pytest

HELPER = "from corpusforge.jit import {0}\nSTEP = {1}\n@{0}\ndef step(x):\n    return x + {2}\n"
CALLER = """
from corpusforge.jit import kernel
from edited_helper import STEP, step
@kernel
def call(x):
    return step(x) + STEP
"""


@pytest.mark.parametrize("decorator", ["inline", "kernel"])
def test_an_edited_helper_or_constant_changes_the_callers_cache_key(
    decorator, tmp_path, monkeypatch
):
    (caller := tmp_path / "caller.py").write_text(CALLER)
    keys = []
    for number, values in enumerate([(1, 1), (1, 1), (1, 2), (2, 1)]):
        (helper := tmp_path / f"helper{number}.py").write_text(HELPER.format(decorator, *values))
        module = SimpleNamespace(**runpy.run_path(str(helper)))
        monkeypatch.setitem(sys.modules, "edited_helper", module)
        keys.append(runpy.run_path(str(caller))["call"].__qualname__)

    assert keys[0] == keys[1]
    assert len(set(keys)) == 3
