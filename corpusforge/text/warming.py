"""Shortens the first build after installing: spare cores compile kernels that it will need later.

Each helper process calls some kernels on one letter, which leaves them in numba's cache. The
build never waits for a helper, and compiles whatever it does not find there.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import numpy as np

from corpusforge.jit import awaits_caching
from corpusforge.text.buffers import Texts, Tokens, hash_texts
from corpusforge.text.characters import character_kinds
from corpusforge.text.marking import mark_starts, mark_words
from corpusforge.text.sentences import Starts, find_sentences
from corpusforge.text.token_chunks import TokenChunk, WordTokens, write_words


@contextmanager
def compiling_ahead(dtype: type[np.generic], spare_cores: int) -> Iterator[None]:
    """Compile in other processes for as long as the block runs, if the kernels are not cached."""
    has_python = sys.executable and not hasattr(sys, "frozen")  # a frozen program would run itself
    is_useful = has_python and awaits_caching(find_sentences)
    helpers = min(spare_cores, len(REHEARSALS)) if is_useful else 0
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    silent = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with ExitStack() as stack:
        for number in range(helpers):
            command = sys.executable, "-Pm", __name__, dtype.__name__, str(number), str(helpers)
            with suppress(OSError):
                helper = subprocess.Popen(command, env=environment, **silent)  # type: ignore[call-overload]
                stack.enter_context(helper)
                stack.callback(helper.kill)
        yield


def _rehearse_words(texts: Texts, dtype: type[np.generic]) -> None:
    zero, cuts, kinds = np.zeros(1, np.int32), texts.offsets.astype(np.int32), character_kinds()
    tokens = Tokens(zero.astype(np.uint32), zero, zero + 1)
    offsets, table = tokens.offsets_in(texts), WordTokens.empty(dtype).with_room(1, 1)
    marks = mark_words(texts, tokens, offsets, kinds)
    write_words(table, 0, np.arange(1), texts, tokens, offsets, marks, zero)
    mark_starts(texts.data, TokenChunk.of(cuts, zero, table), Starts(zero[:0], marks[:0]), kinds)


def _rehearse_documents(texts: Texts, dtype: type[np.generic]) -> None:
    find_sentences(texts, character_kinds(), False)
    hash_texts(texts)


REHEARSALS = _rehearse_words, _rehearse_documents  # in the order in which a build needs them

if __name__ == "__main__":
    type_name, first, step = sys.argv[1:]
    for rehearse in REHEARSALS[int(first) :: int(step)]:
        rehearse(Texts.from_strings("a"), np.dtype(type_name).type)
