"""Proves from a tokenizer's file between which characters any text can be cut.

A cut is safe if no step reaches across it until one splits there, or until a BPE model with no
merge across it. It must also start a word, so that a pre-token has the same marks anywhere. A table
here is indexed by the class of the character before a cut, and of the one after.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile

import numpy as np

from corpusforge.kernels.arrays import Array, Bools, Int64s
from corpusforge.text.characters import ATTACHED, LETTER, character_kinds
from corpusforge.text.cuts import NO_CUTS, CutRule
from corpusforge.text.steps.added import AddedTokens
from corpusforge.text.steps.alphabet import classify, codes_of, set_of, white_space
from corpusforge.text.steps.bpe import Bpe
from corpusforge.text.steps.normalizing import GRABS, LEANS
from corpusforge.text.steps.pipeline import Pipeline
from corpusforge.text.steps.pre_tokenizing import SPACE, Prefix, Split, Step, ToBytes
from corpusforge.text.steps.word_buffer import CODES

_ASCII = np.minimum(np.arange(CODES), 128)
_REWRITE_SPACES = "Metaspace", "ByteLevel"


@lru_cache(maxsize=8)
def derive_cut_rule(pipeline: Pipeline) -> CutRule:
    """Return the rule that cuts text only where this tokenizer's ids cannot change."""
    if not (pipeline.steps or pipeline.model):
        return NO_CUTS
    has_lead = _treats_starts_apart(pipeline)
    classes, examples = classify(features(pipeline))
    safe = _safe_once_normalized(pipeline, classes, examples)
    safe &= clear_of(pipeline.added_once_normalized, classes, examples, has_lead)

    # Two more rows: for any character before the cut but white space, and for any at all.
    safe = np.vstack([safe, safe[~white_space()[examples]].all(axis=0), safe.all(axis=0)])
    firsts = lasts = classes
    flags, replacements = np.zeros(CODES, np.uint8), []
    if normalizer := pipeline.normalizer:
        flags, firsts = normalizer.flags, classes[normalizer.firsts]
        any_last = len(examples) + (not normalizer.keeps_spacing)
        is_unsure = (flags & LEANS > 0) | normalizer.eats_graphemes
        lasts = np.where(is_unsure, any_last, classes[normalizer.lasts])
        replacements = normalizer.replacements
        if has_lead:  # the text before might become nothing, so this must not look like a start
            spaces = [step.space for step in pipeline.steps[:1] if isinstance(step, Prefix)]
            rewriters = [c for c in pipeline.pre_tokenizers if c["type"] in _REWRITE_SPACES]
            hides_space = any(c.get("prepend_scheme") == "first" for c in rewriters[1:])
            safe[-1] &= np.isin(examples, [SPACE, *spaces])
            safe[-1] &= not (normalizer.treats_starts_apart or hides_space)

    raw_classes, raw = classify([classes, firsts, lasts, flags])
    cuts = safe[np.ix_(lasts[raw], firsts[raw])] & starts_word(raw)
    cuts &= np.outer(flags[raw] & GRABS == 0, flags[raw] & LEANS == 0)
    for text in replacements:
        is_safe = safe[lasts[raw], classes[ord(text[0])]] if "" < text < chr(CODES) else False
        cuts &= np.logical_or.outer(np.broadcast_to(is_safe, len(raw)), flags[raw] & GRABS == 0)
    cuts &= clear_of(pipeline.added, raw_classes, raw, has_lead)
    lead = int(cuts[:128].sum(axis=1).argmax()) if has_lead else -1
    if has_lead:
        cuts &= cuts[lead]
    is_plain = (flags[:128] == 0) & (firsts[:128] == _ASCII[:128]) & (lasts[:128] == _ASCII[:128])
    keeps_spaces = is_plain[SPACE] and not (normalizer and normalizer.grows[SPACE])
    indents = _indents(pipeline) & is_plain & (keeps_spaces and not has_lead)
    return CutRule.of(raw_classes, cuts, flags[raw] & LEANS > 0, indents, lead)


def _indents(pipeline: Pipeline) -> Bools:
    r"""Return, for each ASCII character, whether a step splits two spaces that come before it.

    GPT-2's `\s+(?!\S)` does so.

    Without this cut, each indent of code would be new before each word.
    """
    is_clear = np.ones(128, np.bool_)  # no step has seen anything in the spaces or the character
    for added in filter(None, [pipeline.added, pipeline.added_once_normalized]):
        for content, token in added.tokens.items():
            is_clear[:] &= not (" " in content or token["lstrip"] or token["rstrip"])
            is_clear &= ~set_of([ord(content[0])])[:128]
    for step in pipeline.steps:
        if not isinstance(step, Split):
            break
        automaton = step.automaton
        space, others = automaton.classes[SPACE], automaton.classes[:128]
        if automaton.always_matches()[space] and step.cuts_before:
            return np.asarray(is_clear & automaton.stops_before(space, space)[others])
        is_ignored = automaton.ignores()
        is_clear &= is_ignored[others] & is_ignored[space]
    return np.zeros(128, np.bool_)


def _treats_starts_apart(pipeline: Pipeline) -> bool:
    leading = takewhile(lambda step: not isinstance(step, Split), pipeline.steps)
    return (
        any(isinstance(step, Prefix) and step.where != "never" for step in leading)
        or any(component.get("prepend_scheme") == "first" for component in pipeline.pre_tokenizers)
        or bool(pipeline.normalizer and pipeline.normalizer.treats_starts_apart)
    )


def _character_steps(pipeline: Pipeline) -> Iterator[Step]:
    return takewhile(lambda step: not isinstance(step, ToBytes), pipeline.steps)


def features(pipeline: Pipeline) -> Iterator[Array]:
    """Yield each property, by code point, by which the proof tells characters apart."""
    yield from (_ASCII, white_space(), character_kinds()[:CODES] & (LETTER | ATTACHED))
    for step in _character_steps(pipeline):
        if isinstance(step, Split):
            yield step.automaton.classes
        elif isinstance(step, Prefix):
            yield set_of([step.space])
    for added in filter(None, [pipeline.added, pipeline.added_once_normalized]):
        yield set_of(codes_of("".join(added.tokens)))
    if isinstance(model := pipeline.model, Bpe) and model.neighbours:
        lefts, rights = model.neighbours
        space = set_of([int(np.bincount(lefts, minlength=1).argmax())])  # it goes before nearly all
        yield from (model.is_spelt, space, set_of(lefts), set_of(rights[~space[lefts]]))


def _safe_once_normalized(pipeline: Pipeline, classes: Int64s, examples: Int64s) -> Bools:
    """Return which cuts of normalised text the pre-tokenizers and the model allow."""
    is_clear = np.ones((len(examples), len(examples)), np.bool_)  # no step has reached across
    safe, codes, has_split = ~is_clear, examples, False
    for step in pipeline.steps:
        if isinstance(step, Split):
            own, has_split = step.automaton.classes[codes], True
            is_clear &= step.automaton.stops_between()[np.ix_(own, own)]
            matches = step.automaton.always_matches()[own]
            safe |= is_clear & np.logical_or.outer(
                matches & step.cuts_after, matches & step.cuts_before
            )
        elif isinstance(step, Prefix) and not has_split:
            codes = np.where(codes == SPACE, step.space, codes)
        else:
            return safe
    if isinstance(model := pipeline.model, Bpe) and model.neighbours:
        (lefts, rights), merged = model.neighbours, np.zeros_like(is_clear)
        merged[classes[lefts], classes[rights]] = True
        is_joined = merged[np.ix_(classes[codes], classes[codes])]
        safe |= is_clear & ~is_joined & np.outer(model.is_spelt[codes], model.is_spelt[codes])
    return safe


def clear_of(added: AddedTokens | None, classes: Int64s, examples: Int64s, has_lead: bool) -> Bools:
    """Return the cuts that no added token reaches across, looks across, or makes a text's start."""
    is_crossed = np.zeros((len(examples), len(examples)), np.bool_)
    for content, token in added.tokens.items() if added else ():
        own = classes.take(codes_of(content), mode="clip")
        is_crossed[own[:-1], own[1:]] = True
        is_crossed[own[-1]] |= has_lead or token["rstrip"] or token["single_word"]
        is_crossed[:, own[0]] |= token["single_word"]
        if token["lstrip"] or token["rstrip"]:
            is_crossed[white_space()[examples]] = True
    return ~is_crossed


def starts_word(codes: Int64s) -> Bools:
    """Return, for each two of these characters, whether `mark_words` starts a word between them.

    A space belongs to the word after it.
    """
    kinds = character_kinds()[codes]
    continues = np.outer(kinds & (LETTER | ATTACHED) > 0, kinds & LETTER > 0)
    return np.asarray(np.outer(codes != SPACE, kinds & ATTACHED == 0) & ~continues)
