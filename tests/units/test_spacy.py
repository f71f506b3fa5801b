"""Entities and phrases are those that spaCy itself finds."""

from functools import cache

import numpy as np
import pytest

from corpusforge.errors import CorpusforgeError
from corpusforge.text.buffers import Texts
from corpusforge.text.settings import Text
from corpusforge.units import spacy_pipeline
from corpusforge.units.annotator import Annotator
from corpusforge.units.passages import cut_passages
from tests.shared import shared_texts
from tests.units.marked import BPE, MODEL, TOKENIZERS, Marked, needs_model

spacy = pytest.importorskip("spacy")
SOURCE = f"spacy:{MODEL}"
whole_pipeline = cache(lambda: spacy.load(MODEL))


def ruler(folder, *names):
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "X", "pattern": name} for name in names])
    nlp.to_disk(folder)
    return f"spacy:{folder}"


@needs_model
@pytest.mark.parametrize("tokenizer", TOKENIZERS)
def test_units_are_those_of_the_whole_pipeline(tokenizer):
    texts = ["Zoë 🏊 flew from St. Louis to New York.", "", " ", "The old lake fed Barack Obama."]
    docs = list(whole_pipeline().pipe(texts))
    marked = Marked(texts, tokenizer, entities=SOURCE, phrases=SOURCE)
    assert marked.entities == [entity.text for doc in docs for entity in doc.ents]
    assert marked.phrases == [chunk.text for doc in docs for chunk in doc.noun_chunks]
    assert "St. Louis" in marked.entities
    assert "The old lake" in marked.phrases


@needs_model
@pytest.mark.parametrize(
    ("kind", "units", "components"),
    [
        ("entities", ["Barack Obama", "Paris"], ["ner"]),
        (
            "phrases",
            ["Barack Obama", "the old river", "Paris"],
            ["tok2vec", "tagger", "parser", "attribute_ruler"],
        ),
    ],
)
def test_one_kind_runs_only_its_components(kind, units, components):
    marked = Marked("Barack Obama saw the old river in Paris.", **{kind: SOURCE})
    assert getattr(marked, kind) == units
    assert marked.phrases + marked.entities == units
    assert spacy_pipeline.load_pipeline(MODEL, frozenset([kind]))._nlp.pipe_names == components


@needs_model
def test_batching_does_not_matter():
    texts = [text[:2500] for text in shared_texts("en-wiki")[:4]]
    together = Marked(texts, BPE, entities=SOURCE, phrases=SOURCE)
    apart = [Marked(text, BPE, entities=SOURCE, phrases=SOURCE).marks for text in texts]
    assert len(together.entities) > 50
    assert np.array_equal(together.marks, np.concatenate(apart))


def test_a_text_beyond_spacys_limit_keeps_every_entity(tmp_path):
    sentence = f"We {'rowed' * 18} and {'sailed' * 15} on Lake Tarn. "
    texts = Texts.from_strings([sentence * 5000])
    assert texts.offsets[-1] > spacy.blank("en").max_length
    passages = cut_passages(texts)
    name = ruler(tmp_path, "Lake Tarn").removeprefix("spacy:")
    pipeline = spacy_pipeline.SpacyPipeline(name, frozenset(["entities"]))
    spans = pipeline.find(passages, np.array([0, len(passages.offsets) - 1]))["entities"]
    assert list(spans.starts) == list(
        range(sentence.index("Lake"), texts.offsets[-1], len(sentence))
    )


def test_a_pipeline_that_has_seen_too_many_words_is_loaded_afresh(tmp_path, monkeypatch):
    monkeypatch.setattr(spacy_pipeline, "_MAX_LEXEMES", 1000)
    texts = [" ".join(f"w{number}" for number in range(1000)) + " Oslo", "in Oslo"]
    assert Marked(texts, entities=ruler(tmp_path, "Oslo")).entities == ["Oslo", "Oslo"]
    pipeline = spacy_pipeline.load_pipeline(str(tmp_path), frozenset(["entities"]))
    assert "w7" not in pipeline._nlp.vocab


def test_a_pipeline_that_cannot_do_the_job_is_refused_by_name(tmp_path):
    spacy.blank("en").to_disk(tmp_path / "blank")
    for options, message in [
        ({"entities": f"spacy:{tmp_path}/blank"}, "blank has no entity recogniser"),
        ({"phrases": f"spacy:{tmp_path}/blank"}, "blank has no parser"),
        ({"phrases": f"spacy:{tmp_path}"}, "spaCy cannot load"),
        ({"phrases": f"spacy:{tmp_path}/gone"}, "gone: check the path"),
        ({"entities": "spacy:xx_gone_sm"}, "python -m spacy download xx_gone_sm"),
    ]:
        with pytest.raises(CorpusforgeError, match=message):
            Annotator(Text(**options))


def test_the_fingerprint_follows_a_pipelines_content_and_not_its_place(tmp_path):
    first, moved, changed = (
        Annotator(Text(entities=ruler(tmp_path / folder, name))).fingerprint()
        for folder, name in [("a", "Oslo"), ("b", "Oslo"), ("c", "Rome")]
    )
    assert first == moved != changed
