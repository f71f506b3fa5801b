"""How a tokenizer's own template frames a text, or a pair of texts."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class PairForm(NamedTuple):
    """Says how a pair is framed. The default is BERT's [CLS] A [SEP] B [SEP], with B of type 1."""

    doubles_sep: bool = False  # <s> A </s></s> B </s>
    has_types: bool = True


def pair_form(processor: Mapping[str, Any] | None, has_types: bool | None = None) -> PairForm:
    """Return the form that a tokenizer's post-processor gives a pair.

    A template that does not put special tokens all around the pair gets the default.
    """
    form = PairForm()
    match processor:
        case {"type": "Sequence", "processors": steps}:
            form = next((found for found in map(pair_form, steps) if found != form), form)
        case {"type": "RobertaProcessing"}:
            form = PairForm(doubles_sep=True, has_types=False)
        case {
            "pair": [
                {"SpecialToken": _},
                {"Sequence": _},
                *between,
                {"Sequence": second},
                {"SpecialToken": _} as closer,
            ]
        } if between:
            names = [item["SpecialToken"]["id"] for item in between]
            form = PairForm(names == [closer["SpecialToken"]["id"]] * 2, second["type_id"] > 0)
    return form if has_types is None else form._replace(has_types=has_types)


def template_tokens(processor: Any, form: str) -> Iterator[str | None]:
    """Yield the tokens of a post-processor's "single" or "pair" template, and None for a text."""
    match processor:
        case {"type": "Sequence", "processors": steps}:
            for step in steps:
                yield from template_tokens(step, form)
        case {"cls": [first, _], "sep": [last, _]}:  # BERT's and RoBERTa's
            yield from [first, None, last] if form == "single" else [first, None, last, None, last]
        case {"type": "TemplateProcessing", "special_tokens": specials}:
            for item in processor[form]:
                is_text = "Sequence" in item
                yield from [None] if is_text else specials[item["SpecialToken"]["id"]]["tokens"]
