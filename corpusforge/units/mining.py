"""Mine a term list from a corpus, so that a build can mark units at the speed of a look-up.

A method tags spans of a sample. Their distinct texts are then matched against that sample, as a
build would match them, and a term stays if most of its matches were tagged.
"""

import multiprocessing
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Literal

import numpy as np

from corpusforge.errors import CorpusforgeError
from corpusforge.kernels.arrays import Bools, Int64s
from corpusforge.text.buffers import Texts
from corpusforge.text.characters import character_kinds
from corpusforge.text.pre_tokens import PreTokens
from corpusforge.text.records import Spans
from corpusforge.units.chinese import load_segmenter, load_tagger
from corpusforge.units.collocations import find_names, find_phrases, read_words
from corpusforge.units.folding import Folding
from corpusforge.units.placing import leftmost_longest
from corpusforge.units.sampling import sample_passages
from corpusforge.units.spacy_pipeline import load_pipeline
from corpusforge.units.terms import Terms

Method = Literal["pmi", "spacy"]
Kind = Literal["entities", "phrases"]

_SAMPLE_BYTES = {"pmi": 32_000_000, "spacy": 4_000_000}
_MIN_COUNTS = {"pmi": 3, "spacy": 1}
_PASSAGES_PER_TASK = 64


def mine_terms(
    batches: Iterable[Texts],
    *,
    method: Method = "pmi",
    kind: Kind = "entities",
    pipeline: str = "en_core_web_sm",
    limit: int = 1_000_000,
    min_count: int | None = None,
    sample_bytes: int | None = None,
    workers: int = 1,
) -> list[tuple[str, int]]:
    """Return the `limit` most frequent terms, each with its number of matches in the sample.

    `pipeline` and `workers` are for spaCy. Neither batching nor `workers` affects the result.
    A sample may have up to 1 GB, since its positions have 31 bits.
    """
    min_count = _MIN_COUNTS[method] if min_count is None else min_count
    sample_bytes = _SAMPLE_BYTES[method] if sample_bytes is None else sample_bytes
    if method == "spacy":
        load_pipeline(pipeline, frozenset([kind]))  # to fail before the input is read

    sample = sample_passages(batches, sample_bytes)
    if method == "spacy":
        tagged, joined = _tag_in_parallel(sample, pipeline, kind, workers), None
    else:
        joined = load_segmenter("rjieba", "").joined(sample)
        tagged = _tag_by_pmi(sample, joined, kind, min_count)
    terms = _confirm(sample, tagged, joined, min_count)
    if not terms:
        raise CorpusforgeError(
            f"found no {kind} that occur {min_count} or more times in "
            f"{sample.offsets[-1]:,} bytes of text: give more text, or lower --min-count"
        )
    return sorted(terms, key=lambda term: (-term[1], term[0]))[:limit]


def _tag_by_pmi(sample: Texts, joined: Bools, kind: Kind, min_count: int) -> Spans:
    words = read_words(sample, joined)
    if kind == "phrases":
        return find_phrases(words, min_count)
    chinese = load_tagger("").find(sample)[kind]  # tags stand in for capitals
    return Spans(*np.hstack([find_names(words, min_count), chinese]))


def _tag_in_parallel(sample: Texts, pipeline: str, kind: Kind, workers: int) -> Spans:
    firsts = range(0, len(sample.offsets) - 1, _PASSAGES_PER_TASK)
    tasks = (sample.strings(first, first + _PASSAGES_PER_TASK) for first in firsts)
    tag = partial(_tag_by_spacy, pipeline, kind)
    if min(workers, len(firsts)) <= 1:
        found = list(map(tag, tasks))
    else:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as processes:
            found = list(processes.map(tag, tasks))
    shifted = [np.add(s, sample.offsets[first]) for s, first in zip(found, firsts, strict=True)]
    return Spans(*np.hstack([np.empty((2, 0), np.int64), *shifted]))


def _tag_by_spacy(pipeline: str, kind: Kind, strings: list[str]) -> Spans:
    passages = Texts.from_strings(strings)
    found = load_pipeline(pipeline, frozenset([kind])).find(passages, np.array([0, len(strings)]))
    return leftmost_longest(passages.data, found[kind], character_kinds())


def _confirm(
    sample: Texts, tagged: Spans, joined: Bools | None, min_count: int
) -> list[tuple[str, int]]:
    """Return the tagged texts that match often, and mostly where tagged, with their counts."""
    data = sample.data.data
    edges = zip(tagged.starts.tolist(), tagged.stops.tolist(), strict=True)
    tags = Counter(" ".join(str(data[start:stop], "utf-8").split()) for start, stop in edges)
    texts = [text for text, count in tags.items() if 2 * count > min_count]  # no other can pass
    tagged_keys = np.sort(np.append(tagged.starts << 32 | tagged.stops, np.iinfo(np.int64).max))
    segmenter = None if joined is None else load_segmenter("rjieba", "")
    # A list must suit any tokenizer, and an uncased one would find US in every "us".
    for folding in Folding(case=True), Folding():
        terms = Terms(texts, folding, segmenter)
        counts = _count_confirmed(terms, sample, joined, tagged_keys, min_count).tolist()
        found = [(text, count) for text, count in zip(texts, counts, strict=True) if count]
        texts = [text for text, _ in found]
    return found


def _count_confirmed(
    terms: Terms, sample: Texts, joined: Bools | None, tagged_keys: Int64s, min_count: int
) -> Int64s:
    """Return each term's number of matches, or 0 if they are too few or mostly untagged.

    Dropping a term uncovers the shorter ones within it, so it counts until nothing changes.
    """
    pre_tokens = PreTokens.of(sample)  # which keep their words from one count to the next
    while True:
        matches, matched = terms.find(sample, joined, pre_tokens)
        keys = matches.starts << 32 | matches.stops
        was_tagged = tagged_keys[np.searchsorted(tagged_keys, keys)] == keys
        counts = np.bincount(matched, minlength=len(terms.trie.flags))
        hits = np.bincount(matched[was_tagged], minlength=len(terms.trie.flags))
        failed = (counts > 0) & ((counts < min_count) | (2 * hits <= counts))
        if not failed.any():
            return counts[terms.nodes]
        terms.trie.drop(failed)
