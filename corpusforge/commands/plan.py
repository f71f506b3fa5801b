import json
from typing import Annotated, Any

from typer import Argument, Option

from corpusforge.commands import options
from corpusforge.errors import CorpusforgeError

_BAR = 20  # characters, for a whole stage


def plan(
    file: Annotated[str, Argument(metavar="PLAN", help="A plan's YAML file, or its URL.")],
    batch_size: Annotated[
        int | None, Option(metavar="N", min=1, help="Count steps, for stages without their own.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Show the tokens, share and epochs of each source in each stage of a plan."""
    from corpusforge.reading.plan import open_plan
    from corpusforge.reading.plan_file import is_plan
    from corpusforge.reading.sampler import PlanSampler

    if not is_plan(file):
        raise CorpusforgeError(f"{file} is no plan: give a .yaml file of sources and stages")
    opened = open_plan(file)
    opened.require_mixable()

    def amounts(tokens: Any) -> dict[str, Any]:
        total = tokens.sum()
        sources = {
            name: {"tokens": round(own), "share": own / total, "epochs": own / data.tokens}
            for (name, data, _), own in zip(opened.sources, tokens, strict=True)
        }
        return {"tokens": round(total), "sources": sources}

    stages, laid_out = [], PlanSampler(opened, batch_size or 1).stages
    for stage, (steps, _), tokens in zip(opened.stages, laid_out, opened.tokens, strict=True):
        size = stage.batch_size or batch_size
        facts = {"rate": stage.rate, "batch_size": size, "steps": size and len(steps)}
        stages.append(facts | amounts(tokens))
    report: dict[str, Any] = amounts(opened.tokens.sum(axis=0)) | {"stages": stages}
    for name, data, max_epochs in opened.sources:
        report["sources"][name] |= {
            "folder": data.name,
            "size": data.tokens,
            "max_epochs": max_epochs,
        }
    if as_json:
        print(json.dumps(report, indent=1))
    else:
        _print(report)


def _print(report: dict[str, Any]) -> None:
    from corpusforge.report.terminal import print_rows
    from corpusforge.report.wording import counted

    for number, stage in enumerate(report["stages"], 1):
        facts = [counted(stage["tokens"], "token")]
        if stage["steps"]:
            facts.append(
                f"{counted(stage['steps'], 'step')} of {counted(stage['batch_size'], 'row')}"
            )
        if stage["rate"]:
            facts.append(f"masking rate {stage['rate']:g}")
        print(f"Stage {number}: {', '.join(facts)}")
        rows = [_cells(name, own) for name, own in stage["sources"].items() if own["share"]]
        print_rows(rows, ["Source", "Tokens", "Share", "", "Epochs"])
        print()
    print(f"In all: {counted(report['tokens'], 'token')}")
    rows = [
        [
            *_cells(name, own),
            f"{own['max_epochs']:g}" if own["max_epochs"] else "",
            f"{own['size']:,}",
        ]
        for name, own in report["sources"].items()
    ]
    print_rows(rows, ["Source", "Tokens", "Share", "", "Epochs", "At most", "Size"])


def _cells(name: str, amount: dict[str, Any]) -> list[str]:
    bar = ("#" * round(amount["share"] * _BAR)).ljust(_BAR, ".")
    share = f"{amount['share'] * 100:.3g}%"
    return [name, f"{amount['tokens']:,}", share, bar, f"{amount['epochs']:.3g}"]
