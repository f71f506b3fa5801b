"""Checks that the text has the words, phrases and entities that the recipe counts on."""

import re
from collections.abc import Iterator

import numpy as np

from corpusforge.inspection.findings import Finding, judge
from corpusforge.inspection.sample import Sample
from corpusforge.marks import ENTITY, PHRASE

_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Thai, Lao, Tibetan, Burmese, Khmer and kana.
_OTHER_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\uff66-\uff9f"
_NOTABLE, _MOST_UNSEGMENTED = 0.02, 0.25
_TOKENS_READ = 1 << 18


def unit_findings(sample: Sample) -> Iterator[Finding]:
    recipe, marks = sample.recipe, sample.columns["marks"].values
    units = recipe.select.units if recipe.select and sample.spec.corruption else set()
    for unit, key, bit in ("phrase", "phrases", PHRASE), ("entity", "entities", ENTITY):
        # Another task's rows, or ELMo's, may hold too little of the text to tell.
        if (source := getattr(recipe.text, key)) and (unit in units or not recipe.tasks):
            count = int(np.count_nonzero(marks & bit))
            found = f"{count:,} in {len(marks):,} tokens"
            if not count:
                found += f": {source} matches nothing in this text"
            yield Finding(key, judge(count > 0), found, f"some, from text.{key}", {"count": count})
    if "word" in units or sample.spec.rows.holds_words:
        yield _word_boundaries(sample)


def _word_boundaries(sample: Sample) -> Finding:
    """Check how much of the text is in a script without spaces that nothing segments.

    There, each token counts as a word.
    """
    segmenter = sample.recipe.text.segmenter
    if sample.spec.rows.holds_words:
        data = sample.columns["word_bytes"].values[: 4 * _TOKENS_READ].tobytes()
    else:
        data = sample.spell(sample.true_ids[sample.is_known_text][:_TOKENS_READ])
    text = data.decode(errors="ignore").replace(" ", "")
    unsegmented = "".join(re.findall(f"[{_OTHER_UNSPACED}{'' if segmenter else _HAN}]+", text))
    if segmenter and segmenter.startswith("python:"):  # for any script
        unsegmented = ""
    share = len(unsegmented.encode()) / max(len(text.encode()), 1)
    found = f"{share:.0%} of the text has no spaces and no segmenter"
    verdict = judge(share <= _MOST_UNSEGMENTED, is_notable=share > _NOTABLE)
    if verdict != "ok":
        is_chinese = len(re.findall(f"[{_HAN}]", unsegmented)) > 0.8 * len(unsegmented)
        found += ", so its words are single tokens: "
        own = "build from Python, with a function as text.segmenter"
        found += "--set text.segmenter=rjieba" if is_chinese else own
    return Finding(
        "word boundaries", verdict, found, f"at most {_MOST_UNSEGMENTED:.0%}", {"share": share}
    )
