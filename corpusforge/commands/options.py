"""Arguments and options that several commands share."""

from typing import Annotated, Any, Literal

from typer import Argument, Option

from corpusforge.errors import CorpusforgeError

Inputs = Annotated[
    list[str], Argument(metavar="INPUT...", help="Files, folders or globs.", show_default=False)
]
TokenizerName = Annotated[
    str | None,
    Option(metavar="NAME|FILE", help="A model on the Hugging Face Hub, or a tokenizer.json."),
]
MaxLength = Annotated[int | None, Option(metavar="N", help="Tokens in a row, specials included.")]
Workers = Annotated[int | None, Option(metavar="N", help="Default: all cores.")]
TextField = Annotated[
    str | None, Option(metavar="NAME", help="The field that holds the text. Default: text.")
]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Default: utf-8.")]
Documents = Annotated[
    Literal["file", "block", "line"] | None,
    Option(help="What a document is in a text file. Default: the file."),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a key of the recipe, as in select.rate=0.2."),
]
SkipBroken = Annotated[
    bool, Option("--skip-broken", help="Leave out broken records, and list them.")
]
InputSettings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="How to read the input, as in input.format=text."),
]
OverwriteFile = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]
Plugins = Annotated[
    list[str] | None,
    Option("--plugin", metavar="MODULE:CLASS", help="The corruption that DIR was built with."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def parse_settings(pairs: list[str] | None, named: dict[str, Any]) -> dict[str, Any]:
    """Return the recipe's overrides: the `--set` pairs, then those of `named` that are set."""
    from corpusforge.recipes.files import parse_setting

    settings = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise CorpusforgeError(f"--set {pair} has no value: write --set {pair}=VALUE")
        settings[key] = parse_setting(key, value)
    return settings | {key: value for key, value in named.items() if value is not None}


def import_plugins(names: list[str] | None) -> list[type]:
    from corpusforge.recipes.kinds import import_plugin

    try:
        return list(map(import_plugin, names or ()))
    except ValueError as error:
        raise CorpusforgeError(f"--plugin: {error}") from None
