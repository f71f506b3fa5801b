"""Kernels are compiled once, some by helpers, and again after an edit to what they import."""

import os
import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from corpusforge import jit
from corpusforge.text import token_chunks, warming
from corpusforge.text.buffers import Texts
from tests.text.support import GPT2, encoder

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
