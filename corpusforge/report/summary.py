"""What went into a build, what came out, and what was left out and why."""

from collections import defaultdict
from collections.abc import Iterator

from corpusforge.report.wording import counted, percent
from corpusforge.store.corpus_record import COUNTED_EXACTLY, Corpus
from corpusforge.store.manifest import MANIFEST, Counts, Manifest
from corpusforge.store.origins import REMOVED_AS, add_counts, count_by_source

_NAMED = 5  # files
_QUOTED = 3  # broken records
Line = tuple[str, str]


def summarise(manifest: Manifest) -> list[Line]:
    """Return the summary of a build, as pairs of a heading and a sentence."""
    recipe = manifest.recipe
    lines = [*_describe_input(manifest.corpus, recipe.tokenizer)]
    for corpus in manifest.pair_corpora.values():
        lines += _describe_input(corpus, recipe.tokenizer)
    if manifest.holdout.holds_any:
        kept = manifest.corpus.total("tokens") - manifest.corpus.total("removed_tokens")
        held = manifest.corpus.total("held_out_tokens") / max(kept, 1)
        why = (
            "as the inputs say"
            if manifest.holdout.has_exceptions
            else f"for a share of {manifest.holdout.share * 100:g}%"
        )
        lines.append(("Held out", f"{percent(held)} of the tokens, {why}"))
    for split, tasks in sorted(manifest.counts.items()):
        if not tasks:
            tokens = sum(manifest.corpus.tokens_by_part(split, manifest.holdout))
            lines.append((split.capitalize(), f"{counted(tokens, 'token')}, as documents"))
        for task, counts in tasks.items():
            shards = [s for s in manifest.shards if (s.split, s.task) == (split, task)]
            size = sum(shard.size for shard in shards) / 1e6
            heading = f"{split}: {task}" if recipe.tasks else split
            made = f"{counted(counts.rows, 'row')}, {counted(counts.tokens, 'token')}"
            if recipe.specs[task].objective == "seq2seq":
                made += f", and {counted(counts.targets, 'token')} for the decoder"
            elif counts.targets:
                made += f", {counts.targets / counts.tokens:.1%} of them targets"
            lines.append(
                (heading.capitalize(), f"{made}; {counted(len(shards), 'shard')}, {size:,.1f} MB")
            )
            lines += _describe_use(counts)
    total = sum(manifest.counts["train"].values(), Counts())
    select = recipe.select
    if select and select.cap and select.cap < round(select.rate * recipe.max_length):
        masked = sum(c.tokens for c in manifest.counts["train"].values() if c.targets)
        rates = f"from {select.rate:.1%} to {total.targets / max(masked, 1):.1%}"
        lines.append(("Note", f"select.cap {select.cap} lowers the rate of targets {rates}."))
    return lines + [("Note", note) for note in manifest.notes]


def _describe_input(corpus: Corpus, tokenizer: str) -> Iterator[Line]:
    yield "Input", corpus.read_as
    yield "  read", _first_of([str(file["name"]) for file in corpus.inputs])
    if skipped := corpus.skipped:
        listed = f"; {MANIFEST} lists all" if skipped[_NAMED:] else ""
        yield "  skipped", f"{counted(len(skipped), 'other file')}: {_first_of(skipped)}{listed}"
    if broken := corpus.total("broken_records"):
        listed = f"; {MANIFEST} lists {len(corpus.broken)}" if broken > _QUOTED else ""
        yield "  skipped", counted(broken, "broken record") + listed
        yield from (("", record) for record in corpus.broken[:_QUOTED])
    documents, tokens = corpus.total("documents"), corpus.tokens_read
    yield "Corpus", f"{counted(documents, 'document')}, {counted(tokens, 'token')} by {tokenizer}"
    yield from _describe_sources(corpus)
    if corpus.fields:
        yield "  kept fields", ", ".join(corpus.fields)
    if empty := corpus.total("empty_documents"):
        yield "  left out", counted(empty, "empty document")
    if loss := corpus.loss:
        yield "  lost", loss
    found = defaultdict[str, list[str]](list)
    for key, count in corpus.tallies.most_common():
        what, _, which = key.partition(": ")
        found[what].append(f"{which} ({count:,})" if which else f"{count:,}")
    yield from (("  found", f"{what}: {_first_of(each)}") for what, each in found.items())
    yield from (("  note", note) for note in corpus.notes)


def _describe_sources(corpus: Corpus) -> Iterator[Line]:
    def sizes(documents: int, tokens: int) -> str:
        share = percent(tokens / corpus.tokens_read)
        return f"{counted(documents, 'document')}, {counted(tokens, 'token')} ({share})"

    sources = count_by_source(corpus)
    for own in sources if sources[1:] else ():
        removed = [f"{n:,} as {REMOVED_AS[reason]}" for reason, (n, _) in own.removed.items()]
        gone = f"; removed {', '.join(removed)}" if removed else ""
        yield "  from", f"{own.source}: {sizes(own.documents, own.tokens)}{gone}"
    removed_in_all = add_counts("", sources).removed
    for reason, counts in removed_in_all.items():
        yield "  removed", f"{sizes(*counts)}: {REMOVED_AS[reason]}"
    yield from (("  by", f"{own.option}: {corpus.outcome_of(own)}") for own in corpus.removals)
    if corpus.dedup and removed_in_all.keys().isdisjoint(("exact", "near")):
        yield "  removed", "no copies, since --dedup found none"
    if corpus.copies is not None and corpus.input_counts and not corpus.dedup:
        documents = corpus.total("documents")
        about = "about " if documents > COUNTED_EXACTLY else ""
        share = f"{about}{percent(corpus.copies / documents)} of the documents ({corpus.copies:,})"
        advice = "; --dedup removes them" if corpus.copies else ""
        yield "  copies", f"{share} repeat an earlier one exactly{advice}"
    for benchmark in corpus.benchmarks:
        yield "  benchmark", f"{benchmark.name}: {benchmark.outcome}"


def _first_of(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if names[_NAMED:] else ""
    return ", ".join(names[:_NAMED]) + more


def _describe_use(counts: Counts) -> Iterator[Line]:
    def share(tokens: int) -> str:
        return f"{counted(tokens, 'token')} ({tokens / counts.text_tokens:.2%})"

    for reason, tokens in counts.left_out_tokens.items():
        yield "  left out", f"{share(tokens)}: {reason}"
    if counts.left_out_documents:
        documents = counted(counts.left_out_documents, "whole document")
        yield "  left out", f"{documents}, in those tokens"
    if counts.repeated_tokens:
        yield "  repeated", share(counts.repeated_tokens)
