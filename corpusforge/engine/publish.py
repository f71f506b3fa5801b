"""The stage that publishes: it puts the manifest together, from what the other stages return."""

from corpusforge.engine.choose import ChosenDocuments
from corpusforge.engine.plan import BuildPlan
from corpusforge.engine.shards import WrittenShards
from corpusforge.store.corpus_record import Corpus
from corpusforge.store.manifest import IdentityFile, Manifest
from corpusforge.store.names import without_paths
from corpusforge.store.subfolders import with_subfolders
from corpusforge.version import __version__


def make_manifest(
    plan: BuildPlan,
    chosen: ChosenDocuments,
    written: WrittenShards,
    identities: list[IdentityFile],
    copies: int,
) -> Manifest:
    """Return the manifest of a new build."""
    corpus, pair_corpora = _named_as_planned(plan, chosen.corpus, chosen.pair_corpora)
    manifest = Manifest(
        corpusforge=__version__,
        request=plan.digest,
        recipe=plan.recipe,
        vocabulary_size=written.vocabulary_size,
        special_ids=plan.tokenizer.vocabulary.roles,
        frame=plan.frame,
        classes=written.classes,
        notes=[*_notes_on_tokenizer(plan), *chosen.notes, *written.notes],
        counts=written.counts,
        holdout=chosen.holdout,
        corpus=corpus.model_copy(update={"copies": copies}),
        pair_corpora=pair_corpora,
        side_files=written.side_files,
        shards=written.shards,
        identities=identities,
    )
    return with_subfolders(manifest)


def renamed(found: Manifest, plan: BuildPlan) -> Manifest:
    """Return an earlier run's manifest with what may change under one digest: names and `train`."""
    corpus, pairs = _named_as_planned(plan, found.corpus, found.pair_corpora)
    return found.model_copy(update={"recipe": plan.recipe, "corpus": corpus, "pair_corpora": pairs})


def _named_as_planned(
    plan: BuildPlan, corpus: Corpus, pair_corpora: dict[str, Corpus]
) -> tuple[Corpus, dict[str, Corpus]]:
    """Return the corpora with the plan's names for their inputs, and without local paths."""

    def named(own: Corpus, planned: Corpus) -> Corpus:
        counts = [
            old if old.source == new.source else old.model_copy(update={"source": new.source})
            for old, new in zip(own.input_counts, planned.input_counts, strict=True)
        ]
        # A rerun finds its own folder among the input, and must still write the same manifest.
        skipped = [e for e in planned.skipped if not (e.endswith("/") and plan.is_in_output(e))]
        names = {"inputs": planned.inputs, "skipped": skipped, "input_counts": counts}
        local = (place.path for place in plan.places if place.path)
        return without_paths(own.model_copy(update=names), local)

    pairs = {task: named(own, plan.pair_inputs[task].corpus) for task, own in pair_corpora.items()}
    return named(corpus, plan.inputs.corpus), pairs


def _notes_on_tokenizer(plan: BuildPlan) -> list[str]:
    new, notes = range(plan.inputs.tokenizer.vocabulary.size, plan.tokenizer.vocabulary.size), []
    if names := [plan.tokenizer.tokens[index] for index in new]:
        shown = ", ".join(names) if len(names) < 5 else f"{names[0]} to {names[-1]}"
        notes.append(
            f"The tokenizer gets {len(names):,} new tokens, {shown}. A model needs embeddings "
            "for them, which `train --from` adds."
        )
    if not plan.frame.closing and plan.recipe.uses_frame:
        notes.append("There is no end token, so a model will not learn where a document ends.")
    return notes
