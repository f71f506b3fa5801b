"""A recipe as a collator uses it: for rows that are made already."""

from collections.abc import Mapping
from typing import Any

from corpusforge.collating.stand_in import needs_stand_in, stand_in_for
from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.corruptions.sentinels import Mixture
from corpusforge.recipes.files import RecipeSource, leaves, load_recipe, read_keys
from corpusforge.recipes.recipe import Recipe
from corpusforge.text.tokenizer import Tokenizer
from corpusforge.text.tokenizer_objects import tokenizer_name


def read_recipe(
    tokenizer: Any, source: RecipeSource, settings: Mapping[str, Any], rate: float | None
) -> tuple[Recipe, Tokenizer]:
    """Return the recipe completed from the user's tokenizer, and our reading of that."""
    fast = stand_in_for(tokenizer) if needs_stand_in(tokenizer) else tokenizer
    settings = {**settings, "tokenizer": tokenizer_name(fast)}
    for role in "pad", "mask":  # its own come before the recipe's
        if token := getattr(tokenizer, f"{role}_token", None):
            settings.setdefault(f"text.special_tokens.{role}", token)
    recipe = _load(source, settings)
    if rate is not None:
        recipe = _load(source, settings | {_rate_key(recipe): rate})
    own = Tokenizer.load(recipe.tokenizer, recipe.text.special_tokens)
    own.require(recipe.corruption.roles if recipe.corruption else ())
    try:
        corrupt = recipe.corrupt.bind(own, recipe.max_length)
    except ValueError as error:
        raise CorpusforgeError(str(error)) from None
    if fast is not tokenizer and isinstance(corrupt, Mixture):
        corrupt = _with_markers_of(tokenizer, corrupt)
    return recipe.model_copy(update={"corrupt": corrupt}), own


def _load(source: RecipeSource, settings: dict[str, Any]) -> Recipe:
    if isinstance(source, Mapping) and "tasks" not in source:
        source = {"model": "any", "rows": {"kind": "packed_documents"}, **source}
    fields = {"text.phrases": "field:phrase_spans", "text.entities": "field:entity_spans"}
    asked, written = dict(leaves(settings)), dict(leaves(read_keys(source)[1]))
    for key, field in fields.items():
        if str(terms := asked.get(key, written.get(key))).startswith("terms:"):
            fields[key] = str(terms)
        elif asked.get(key) not in (None, field):
            raise CorpusforgeError(
                f"a Collator has no text for {key}: make it terms:FILE, give each example "
                f"{field[6:]}, or build"
            )
    recipe = load_recipe(source, settings | fields)
    if recipe.weights and recipe.weights.frequency is not None:
        raise CorpusforgeError(
            "a Collator has no corpus for select.weights.frequency: give select.weights.file, or "
            "build"
        )
    if not recipe.specs:
        raise CorpusforgeError("this recipe makes no rows: give the Collator another, such as bert")
    needs_text = any(spec.rows.holds_words or spec.rows.infilling for spec in recipe.specs.values())
    if needs_text or recipe.stage_count > 1 or recipe.masks == "static":
        raise CorpusforgeError(
            "rows of words, fill in the middle, stages, phases and static masks need a build"
        )
    return recipe


def _rate_key(recipe: Recipe) -> str:
    if recipe.corruption and recipe.corruption.uses_select:
        return "select.rate"
    if "rate" in type(recipe.corrupt).model_fields:
        return "corrupt.rate"
    raise CorpusforgeError("this recipe has no single rate of masking: leave rate out")


def _with_markers_of(tokenizer: Any, mixture: Mixture) -> Mixture:
    """Return the mixture with markers spelt by the tokenizer itself, as a stand-in cannot."""
    denoisers = []
    for denoiser in mixture.denoisers:
        ids = tokenizer.encode(denoiser.marker, add_special_tokens=False)
        denoisers.append(denoiser.model_copy(update={"marker_ids": tuple(ids)}))
    return mixture.model_copy(update={"denoisers": tuple(denoisers)})
