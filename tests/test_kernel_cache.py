"""Kernels are compiled once, some by helpers, and again after an edit to what they import."""

import importlib
import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import psutil
import pytest

from corpusforge import jit
from corpusforge.text import token_chunks, warming
from corpusforge.text.buffers import Texts
from tests.text.support import GPT2, encoder

HELPER = "from corpusforge.jit import {0}\nSTEP = {1}\n@{0}\ndef step(x):\n    return x + {2}\n"
DOUBLE = "from corpusforge.jit import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"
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


@pytest.fixture
def load_double(tmp_path, monkeypatch):
    """Gives a kernel as a new process would import it, with its cache under `tmp_path`."""
    (tmp_path / "doubling.py").write_text(DOUBLE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def load():
        sys.modules.pop("doubling", None)
        return importlib.import_module("doubling").double

    yield load
    del sys.modules["doubling"]


def test_a_damaged_or_misplaced_kernel_is_compiled_again(load_double, tmp_path):
    load_double()(3)
    [file] = tmp_path.rglob("*.nbc")
    load_double()(0.5)
    [other] = set(tmp_path.rglob("*.nbc")) - {file}
    whole = file.read_bytes()

    for content in other.read_bytes(), b"", whole[:-99], whole + b"\0":
        file.write_bytes(content)
        for hits in 0, 1:
            double = load_double()
            assert (double(2**60 + 1), double.stats.cache_hits.total()) == (2**61 + 2, hits)


def test_a_kernel_runs_though_its_cache_can_no_longer_be_written(load_double):
    double = load_double()
    (folder := Path(double.stats.cache_path)).rmdir()
    folder.write_text("a file in its place, which stops even root")
    assert double(3) == 6


def run_python(code, cache):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def test_a_cached_kernel_runs_without_what_only_compiling_needs(tmp_path):
    code = (
        "import sys; from corpusforge.kernels.randomness import *; "
        "print(sum(permutation(generator(0), 4)), 'numba.np.linalg' in sys.modules)"
    )
    assert [run_python(code, tmp_path) for _ in range(2)] == ["6 True\n", "6 False\n"]


def test_helpers_compile_the_very_kernels_that_a_build_calls():
    kernels = (
        *(warming.find_sentences, warming.mark_words, warming.mark_starts),
        *(warming.write_words, token_chunks._copy_tokens),
    )
    texts = Texts.from_strings(["A tide."])
    encoder(GPT2).encode(texts)
    signatures = [list(kernel.signatures) for kernel in kernels]

    for rehearse in warming.REHEARSALS:
        rehearse(texts, np.uint16)

    assert [kernel.signatures for kernel in kernels] == signatures
    assert not jit.awaits_caching(warming.find_sentences)


@pytest.mark.parametrize(("is_cold", "spare", "count"), [(True, 0, 0), (True, 7, 2), (False, 7, 0)])
def test_helpers_take_only_spare_cores_and_end_with_the_build(is_cold, spare, count, monkeypatch):
    monkeypatch.setattr(warming, "awaits_caching", lambda kernel: is_cold)
    earlier = set(psutil.Process().children())

    with warming.compiling_ahead(np.uint16, spare):
        helpers = set(psutil.Process().children()) - earlier

    assert len(helpers) == count
    assert not any(helper.is_running() for helper in helpers)


def test_a_frozen_program_is_not_started_again_as_a_helper(monkeypatch):
    monkeypatch.setattr(warming, "awaits_caching", lambda kernel: True)
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    earlier = set(psutil.Process().children())

    with warming.compiling_ahead(np.uint16, 7):
        assert set(psutil.Process().children()) <= earlier
