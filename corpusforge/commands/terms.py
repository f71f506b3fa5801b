from typing import Annotated, Literal

from typer import Option

from corpusforge.commands import options


def terms(
    inputs: options.Inputs,
    output: Annotated[str, Option("--output", "-o", metavar="FILE", help="The list to write.")],
    kind: Literal["entities", "phrases"] = "entities",
    method: Annotated[
        Literal["pmi", "spacy"], Option(help="Word statistics, or a spaCy pipeline.")
    ] = "pmi",
    pipeline: Annotated[
        str | None, Option(metavar="NAME", help="For spaCy. Default: en_core_web_sm.")
    ] = None,
    limit: Annotated[int, Option(metavar="N", min=1, help="Terms to keep.")] = 1_000_000,
    min_count: Annotated[
        int | None, Option(metavar="N", min=1, help="Uses in the sample. Default: 3; spaCy 1.")
    ] = None,
    sample_mb: Annotated[
        float | None,
        Option(metavar="N", min=0.001, max=1000, help="MB to mine. Default: 32; spaCy 4."),
    ] = None,
    text_field: options.TextField = None,
    encoding: options.Encoding = None,
    documents: options.Documents = None,
    skip_broken: options.SkipBroken = False,
    settings: options.InputSettings = None,
    workers: options.Workers = None,
    overwrite: options.OverwriteFile = False,
) -> None:
    """Mine a list of entities or phrases for masking."""
    from corpusforge.commands.text_input import open_text, output_file, read_texts
    from corpusforge.errors import CorpusforgeError
    from corpusforge.jobs.executors import count_workers
    from corpusforge.report.terminal import say
    from corpusforge.storage.location import on_disk
    from corpusforge.units.mining import mine_terms
    from corpusforge.units.terms import format_terms

    if pipeline and method != "spacy":
        raise CorpusforgeError("--pipeline names a spaCy pipeline: add --method spacy")
    workers = count_workers(workers)
    sources = open_text(inputs, settings, text_field, encoding, documents, skip_broken)
    path = output_file(output, sources, overwrite)
    found = mine_terms(
        read_texts(sources, workers),
        method=method,
        kind=kind,
        pipeline=pipeline or "en_core_web_sm",
        limit=limit,
        min_count=min_count,
        sample_bytes=None if sample_mb is None else int(sample_mb * 1e6),
        workers=workers,
    )
    with on_disk(path).writing() as partial:
        partial.write_text(format_terms(found), "utf-8")
    say(f"{path} has {len(found):,} {kind}. Build with --set text.{kind}=terms:{path}")
