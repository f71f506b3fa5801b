"""README.md: the dataset card. It is the user's to edit, so the manifest does not list it."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import yaml

from corpusforge.storage.location import Location
from corpusforge.store.corpus_record import InputCounts
from corpusforge.store.manifest import Manifest
from corpusforge.store.origins import REMOVED_AS, count_by_source

CARD = "README.md"
_INPUTS_NAMED = 10
_CLASSES_NAMED = 33


def dataset_card(manifest: Manifest) -> str:
    """Return Markdown, under the header from which the Hub and `datasets` learn the splits."""
    recipe = manifest.recipe
    is_seq2seq = any(spec.objective == "seq2seq" for spec in recipe.specs.values())
    task = "fill-mask" if recipe.select and not is_seq2seq else "text-generation"
    header = {"tags": ["corpusforge"], "task_categories": [task], "configs": _configs(manifest)}
    contents = _rows(manifest) if manifest.shards else _documents(manifest)
    body = "\n\n".join([*contents, *_sources(manifest)])
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n{body}\n"


def is_card_of(manifest: Manifest, folder: Location) -> bool:
    """Return whether the folder has this manifest's card, unedited."""
    card = folder / CARD
    return card.is_file() and card.read_bytes() == dataset_card(manifest).encode()


def set_aside(folder: Location) -> None:
    """Keep an edited card under another name, since it would be untrue of another dataset."""
    names = (folder / f"README.old-{number}.md" for number in count(1))
    (folder / CARD).move_to(next(name for name in names if not name.exists()))


def _configs(manifest: Manifest) -> list[dict[str, Any]]:
    if not manifest.shards:  # the parts hold both splits, and the documents that were removed
        folder = "corpus/*" if manifest.corpus.parts[0].path.count("/") > 1 else "corpus"
        files = [{"split": "documents", "path": f"{folder}/*part-*.arrow"}]
        return [{"config_name": "default", "data_files": files}]
    deep = {shard.split for shard in manifest.shards if shard.path.count("/") > 1}

    def config(name: str, task: str | None) -> dict[str, Any]:
        splits = {shard.split for shard in manifest.shards if task in (None, shard.task)}
        pattern = f"{task}-*.arrow" if task else "*.arrow"
        files = [
            {"split": s, "path": f"{s}/{'*/' if s in deep else ''}{pattern}"}
            for s in sorted(splits)
        ]
        return {"config_name": name, "data_files": files}

    stored = {shard.task for shard in manifest.shards} - {"default"}
    tasks = [config(task, task) for task in manifest.recipe.tasks if task in stored]
    return [config("default", None), *tasks]


def _documents(manifest: Manifest) -> Iterator[str]:
    """Yield the paragraphs that open the card of a folder without rows."""
    yield "# A tokenised corpus"
    yield (
        f"Built by corpusforge {manifest.corpusforge}. `corpus/` has all documents as ids, the "
        "held-out ones too, and there are no rows. Make rows with `corpusforge build RECIPE DIR -o "
        "OUT`, or flat token files with `corpusforge export`. Both keep to these splits:"
    )
    tokens = {s: sum(manifest.corpus.tokens_by_part(s, manifest.holdout)) for s in manifest.counts}
    rows = (f"| {split} | {tokens[split]:,} |" for split in sorted(tokens))
    yield "\n".join(["| Split | Tokens |\n|---|--:|", *rows])


def _rows(manifest: Manifest) -> Iterator[str]:
    """Yield the paragraphs on the rows, and on how to read them."""
    recipe = manifest.recipe
    yield f"# Pretraining examples for {recipe.model}"
    yield (
        f"Tokenised rows of up to {recipe.max_length:,} ids, without padding, built by corpusforge "
        f"{manifest.corpusforge}. `manifest.json` has the whole recipe, and counts all that was "
        "left out. `corpus/` has the tokenised documents."
    )
    rows = [
        f"| {split} | `{task}` | `{recipe.all_tasks[task].rows.kind}` | {counts.rows:,} | "
        f"{counts.tokens:,} | {counts.targets:,} |"
        for split, tasks in sorted(manifest.counts.items())
        for task, counts in tasks.items()
        if counts.rows
    ]
    heading = "| Split | Task | Kind of row | Rows | Tokens | Targets |\n|---|---|---|--:|--:|--:|"
    yield "\n".join([heading, *rows])

    yield "## Reading it"
    yield (
        "```python\n"
        'data = corpusforge.load("DIR")  # with data.collate, for a Trainer or a DataLoader\n'
        'rows = datasets.load_dataset("DIR")  # the stored columns\n'
        "```"
    )
    columns = "`input_ids` is the row as the model sees it."
    if recipe.select:
        columns += " It predicts `target_ids` at `target_positions`."
    yield f"{columns} To see rows as text, with their statistics, run `corpusforge inspect DIR`."
    if recipe.select:
        yield (
            "**Warning: the targets are chosen already.** Do not give these rows to "
            "`DataCollatorForLanguageModeling` or another collator that masks: it would mask them "
            "twice, and the stored masks would have no labels. Use `data.collate`, which also "
            "draws fresh masks in each epoch."
        )
    stored = {shard.task for shard in manifest.shards}
    if labels := [
        _classes(t, names) for t, names in manifest.classes.items() if names and t in stored
    ]:
        yield "The values of `label`:"
        yield _verbatim(labels)


def _sources(manifest: Manifest) -> Iterator[str]:
    """Yield the paragraphs on where the text came from, and on what was removed."""
    recipe, corpus = manifest.recipe, manifest.corpus
    yield "## Sources"
    yield f"{corpus.total('documents'):,} documents of {corpus.tokens_read:,} tokens in all:"
    names = [f"input: {file['name']!r}" for file in corpus.inputs[:_INPUTS_NAMED]]
    if len(corpus.inputs) > _INPUTS_NAMED:
        names.append(f"and {len(corpus.inputs) - _INPUTS_NAMED:,} more")
    sources = map(_source, count_by_source(corpus))
    yield _verbatim([*names, f"tokenizer: {recipe.tokenizer!r}", *sources])
    if corpus.fields:
        yield "`corpus/` keeps these fields of the records:"
        yield _verbatim([", ".join(map(repr, corpus.fields))])
    if corpus.removals:
        yield "Documents were chosen by:"
        yield _verbatim([f"{own.option!r}: {corpus.outcome_of(own)}" for own in corpus.removals])
    if corpus.dedup:
        yield f"Deduplicated: {corpus.dedup}."
    if corpus.is_partly_cleared:
        yield "**Only a part of this text** was searched for these benchmarks:"
    elif corpus.benchmarks:
        yield "Training was cleared of these benchmarks:"
    if corpus.benchmarks:
        yield _verbatim([f"{own.name!r}: {own.outcome}" for own in corpus.benchmarks])
    if any(counts.removed.keys() - {"exclude"} for counts in corpus.input_counts):
        yield "Removed documents are in no row. Except for takedowns, they are still in `corpus/`."
    for text in corpus, *manifest.pair_corpora.values():
        if loss := text.loss:
            yield f"Lost: {loss}."
    what = "rows" if manifest.shards else "ids"
    yield f"The {what} can be decoded back into this text, so its licence applies to them."


def _source(counts: InputCounts) -> str:
    words = [f"from {counts.source!r}: {counts.documents:,} documents, {counts.tokens:,} tokens"]
    for reason, (documents, tokens) in counts.removed.items():
        words.append(f"{documents:,} ({tokens:,} tokens) removed as {REMOVED_AS[reason]}")
    return "; ".join(words)


def _classes(task: str, names: list[str]) -> str:
    meanings = ", ".join(f"{label} {name!r}" for label, name in enumerate(names[:_CLASSES_NAMED]))
    return f"{task}: {meanings}" + (", ..." if names[_CLASSES_NAMED:] else "")


def _verbatim(lines: list[str]) -> str:
    """Return an indented code block, which nothing in a line can end."""
    return "\n".join(f"    {line}" for line in lines)
