import os
from typing import Annotated, Literal

from typer import Option

from corpusforge.commands import options


def tokenizer(
    inputs: options.Inputs,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The JSON to write.")],
    kind: Literal["wordpiece", "bpe", "unigram"] = "wordpiece",
    vocab_size: Annotated[
        int, Option(metavar="N", min=16, max=1 << 22, help="Ids, specials included.")
    ] = 32_000,
    lowercase: Annotated[bool, Option("--lowercase", help="Ignore letter case.")] = False,
    sample_mb: Annotated[
        float, Option(metavar="N", min=0.001, max=1000, help="MB to train on, from all the input.")
    ] = 50,
    text_field: options.TextField = None,
    encoding: options.Encoding = None,
    documents: options.Documents = None,
    skip_broken: options.SkipBroken = False,
    settings: options.InputSettings = None,
    workers: options.Workers = None,
    overwrite: options.OverwriteFile = False,
) -> None:
    """Train a tokenizer that every recipe can use."""
    from corpusforge.commands.text_input import open_text, output_file, read_texts
    from corpusforge.jobs.executors import count_workers
    from corpusforge.report.terminal import say
    from corpusforge.storage.location import on_disk
    from corpusforge.text.training import UNKNOWN, Alphabet, train_tokenizer
    from corpusforge.units.sampling import sample_passages

    workers = count_workers(workers)
    os.environ.setdefault("RAYON_NUM_THREADS", str(workers))  # the library's only setting for it
    sources = open_text(inputs, settings, text_field, encoding, documents, skip_broken)
    path = output_file(output, sources, overwrite)
    alphabet = Alphabet()
    sample = sample_passages(alphabet.reading(read_texts(sources, workers)), int(sample_mb * 1e6))
    say(f"Training on {sample.offsets[-1] / 1e6:.1f} MB")
    characters, left = ("", "") if kind == "bpe" else alphabet.beyond(sample, vocab_size)
    trained = train_tokenizer(sample, kind, vocab_size, lowercase, characters)
    if unknown := [c for c in left if trained.token_to_id(UNKNOWN) in trained.encode(c).ids]:
        say(
            f"{len(unknown):,} rare characters from outside the sample, such as {unknown[0]!r}, "
            "become the unknown token: to keep them, raise --sample-mb or give --kind bpe"
        )
    with on_disk(path).writing() as partial:
        partial.write_text(trained.to_str(pretty=True), "utf-8")
    say(f"{path} has {trained.get_vocab_size():,} ids. Build with --tokenizer {path}")
