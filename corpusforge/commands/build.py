import atexit
import gc
import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal, NoReturn

from typer import Argument, Option

from corpusforge.commands import options
from corpusforge.garbage import RARELY


def build(
    recipe: Annotated[str, Argument(help="A name from `corpusforge recipes`, or a YAML file.")],
    inputs: options.Inputs,
    output: Annotated[
        str, Option("--output", "-o", metavar="DIR", help="A folder or URL to build in.")
    ],
    tokenizer: options.TokenizerName = None,
    model: Annotated[
        str | None,
        Option("--for", metavar="MODEL", help="Take the tokenizer and row length from a model."),
    ] = None,
    max_length: options.MaxLength = None,
    seed: Annotated[int | None, Option(metavar="N")] = None,
    validation: Annotated[
        float | None, Option(metavar="SHARE", help="The share of documents to hold out.")
    ] = None,
    text_field: options.TextField = None,
    encoding: options.Encoding = None,
    documents: options.Documents = None,
    sentences: Annotated[
        Literal["rule", "lines"] | None, Option(help="With `lines`, each line is one sentence.")
    ] = None,
    skip_broken: options.SkipBroken = False,
    dedup: Annotated[
        Literal["exact", "near"] | None, Option(help="Remove copies; the first of each stays.")
    ] = None,
    bands: Annotated[
        str | None, Option(metavar="BxH", help="MinHash bands for --dedup near. Default: 16x6.")
    ] = None,
    decontaminate: Annotated[
        list[str] | None,
        Option(metavar="INPUT", help="Remove training documents that hold its text."),
    ] = None,
    validation_input: Annotated[
        list[str] | None,
        Option(metavar="INPUT", help="Your own held-out text. Its copies leave training."),
    ] = None,
    keep_field: Annotated[
        list[str] | None, Option(metavar="NAME", help="Keep a field, such as id or url.")
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help='Keep only the documents for which, say, "score >= 3".'),
    ] = None,
    sample: Annotated[
        str | None,
        Option(metavar="SHARE", help="Train on a share such as 0.1, or a range such as 0.9:1."),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="FIELD=FILE", help="Take down the documents whose field the file lists."),
    ] = None,
    settings: options.Settings = None,
    workers: options.Workers = None,
    memory: Annotated[
        str | None, Option(metavar="SIZE", help="Such as 8GB. Default: most of the machine's.")
    ] = None,
    executor: Annotated[
        Literal["local", "ray"], Option(help="`ray` uses RAY_ADDRESS, or starts a local cluster.")
    ] = "local",
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace a dataset that was built another way.")
    ] = False,
) -> None:
    """Build a dataset from text and built folders. Run it again to finish a stopped build."""
    started = time.perf_counter()
    # Searching the libraries' objects for cycles, now and at exit, is a quarter of a small build.
    gc.set_threshold(RARELY)
    atexit.register(gc.freeze)
    from corpusforge.report.terminal import print_rows, progress_bars, say

    named = {
        "input.documents": documents,
        "input.broken_records": "skip" if skip_broken else None,
        "text.sentences": sentences,
    }
    with _stopping_at_ctrl_c(), progress_bars() as bars:
        from corpusforge.engine.build import build as build_dataset
        from corpusforge.report.summary import summarise
        from corpusforge.storage.location import locate

        manifest = build_dataset(
            recipe,
            inputs,
            output,
            tokenizer=tokenizer,
            model=model,
            max_length=max_length,
            seed=seed,
            validation=validation,
            text_field=text_field,
            encoding=encoding,
            dedup=dedup,
            bands=bands,
            decontaminate=decontaminate,
            validation_input=validation_input,
            keep_fields=keep_field or (),
            where=where or (),
            sample=sample,
            exclude=exclude or (),
            settings=options.parse_settings(settings, named),
            workers=workers,
            memory=memory,
            executor=executor,
            overwrite=overwrite,
            progress=bars,
        )
    print_rows(summarise(manifest))
    say(f"{locate(output)} is ready ({time.perf_counter() - started:.1f} s).")


@contextmanager
def _stopping_at_ctrl_c() -> Iterator[None]:
    from corpusforge.report.terminal import say

    pressed = False

    def interrupt(*_: object) -> NoReturn:
        nonlocal pressed
        pressed = True  # numba may turn the exception into another
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    except BaseException:
        if pressed:
            say("Interrupted: run the same command again to finish.")
            os._exit(130)  # without waiting for threads: any job can be cut off
        raise
    finally:
        signal.signal(signal.SIGINT, previous)
