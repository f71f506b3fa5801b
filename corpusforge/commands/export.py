from typing import Annotated, Literal

from typer import Argument, Option

from corpusforge.commands import options


def export(
    sources: Annotated[
        list[str],
        Argument(metavar="PLAN|DIR...", help="A plan's YAML file, or built folders. URLs too."),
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
    seed: Annotated[int, Option(metavar="N", min=0, help="The seed of the shuffle.")] = 0,
    tokenizer_name: Annotated[
        str | None,
        Option(metavar="NAME", help="What nanotron loads. Exports that it blends need the same."),
    ] = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", min=1, help="For a plan's stages. Default: the recipe's.")
    ] = None,
    plugin: options.Plugins = None,
) -> None:
    """Write a dataset as Parquet, Megatron's .bin and .idx, MDS, or flat token files."""
    from corpusforge.export.configs import CONFIG
    from corpusforge.export.export import export as export_dataset
    from corpusforge.report.terminal import print_rows, printable, say
    from corpusforge.storage.publish import local_output

    counts, notes = export_dataset(
        sources,
        output,
        format,
        batch_size=batch_size,
        plugins=options.import_plugins(plugin),
        unmasked=unmasked,
        shuffle=shuffle,
        seed=seed,
        tokenizer_name=tokenizer_name,
    )
    unit = {"parquet": "samples", "mds": "samples", "megatron": "documents"}.get(format, "tokens")
    print_rows((path, f"{count:,} {unit}") for path, count in counts.items())
    for line in [*notes, f"{output} is ready."]:
        say(line)
    if (config := local_output(output) / CONFIG).exists():
        print("", *map(printable, config.read_text("utf-8").splitlines()), sep="\n")
