from typing import Annotated, Literal

from typer import Argument, Option


def export(
    folders: Annotated[
        list[str],
        Argument(metavar="DIR...", help="Built folders, or their URLs."),
    ],
    format: Annotated[
        Literal["parquet", "megatron", "mds", "nanogpt", "llmc", "datatrove", "olmo"],
        Option("--format"),
    ],
    output: Annotated[str, Option("--output", "-o", metavar="OUT", help="A new or empty folder.")],
    unmasked: Annotated[
        bool, Option("--unmasked", help="Write the true tokens, for a trainer that masks them.")
    ] = False,
    shuffle: Annotated[bool, Option(help="Shuffle the documents, or keep their order.")] = True,
    seed: Annotated[int, Option(metavar="N", min=0, help="Of the order.")] = 0,
    tokenizer_name: Annotated[
        str | None,
        Option(metavar="NAME", help="What nanotron loads. Exports that it blends need the same."),
    ] = None,
) -> None:
    """Write a dataset as Parquet, Megatron's .bin and .idx, MDS, or flat token files."""
    from corpusforge.export.export import export as export_dataset
    from corpusforge.report.terminal import print_rows, say

    counts, notes = export_dataset(
        folders,
        output,
        format,
        unmasked=unmasked,
        shuffle=shuffle,
        seed=seed,
        tokenizer_name=tokenizer_name,
    )
    unit = {"parquet": "samples", "mds": "samples", "megatron": "documents"}.get(format, "tokens")
    print_rows((path, f"{count:,} {unit}") for path, count in counts.items())
    for line in [*notes, f"{output} is ready."]:
        say(line)
