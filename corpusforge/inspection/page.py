"""The report as one HTML file, which needs nothing else."""

import json
from base64 import b64encode
from collections.abc import Iterable
from dataclasses import asdict
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from corpusforge.inspection.findings import Finding
from corpusforge.inspection.plots import bar_chart
from corpusforge.inspection.report import Report, ReportSection
from corpusforge.reading.dataset import Dataset
from corpusforge.recipes.recipe import Recipe
from corpusforge.report.terminal import printable

_TOKENS_SHOWN = 12_000  # of each task, which keeps the file at a megabyte or two
_WIDEST_MATRIX = 2048


def rows_for_page(recipe: Recipe) -> int:
    return min(max(_TOKENS_SHOWN // recipe.max_length, 3), 48)


def render_page(report: Report) -> str:
    recipe = report.manifest.recipe
    style, script = _asset("page.css"), _asset("page.js")
    data = [_browser_data(report, section) for section in report.sections]
    rows = f"{recipe.model} · rows of up to {recipe.max_length:,}" if recipe.specs else "documents"
    return Template(_asset("page.html")).substitute(
        name=_text(report.name),
        about=_text(f"{rows} · {recipe.tokenizer}"),
        verdict="off" if report.failures else "ok",
        conclusion=_text(report.conclusion),
        tabs="".join(map(_tab, report.sections)),
        sections="\n".join(map(_statistics, report.sections)),
        summary=_table(map(_text, line) for line in report.summary),
        # With no "<" in it, no text can end the script element or open a comment.
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),
        style=style,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return (files("corpusforge.inspection") / name).read_text("utf-8")


def _text(text: str) -> str:
    return escape(printable(text))


def _table(rows: Iterable[Iterable[str]]) -> str:
    lines = ("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table>{''.join(lines)}</table>"


def _tab(section: ReportSection) -> str:
    verdicts = {finding.verdict for finding in section.findings} & {"off", "look"}
    return f"<button>{section.title}{''.join(map(_badge, sorted(verdicts)))}</button>"


def _badge(verdict: str) -> str:
    return "" if verdict == "info" else f'<span class="badge {verdict}">{verdict}</span>'


def _statistics(section: ReportSection) -> str:
    findings = sorted(section.findings, key=lambda finding: finding.verdict != "off")
    heading = "", "", "found", "promised"
    plain = (
        (_badge(f.verdict), f.name, _text(f.found), _text(f.promised))
        for f in findings
        if not f.chart
    )
    return (
        f'<section class="statistics"><h2>Statistics <small>{section.title}, {section.reach}'
        f'</small></h2><div class="plots">{"".join(map(_figure, findings))}</div>'
        f'<div class="card checks">{_table([heading, *plain])}</div></section>'
    )


def _figure(finding: Finding) -> str:
    if finding.chart is None:
        return ""
    promised = finding.promised and f"promised {_text(finding.promised)}"
    key = '<i class="promise"></i>' if finding.chart.promised else ""
    return (
        f'<figure class="card"><h3>{finding.name}{_badge(finding.verdict)}</h3>'
        f"<p>{_text(finding.found)}</p>{bar_chart(finding.chart)}"
        f"<figcaption>{key}{promised}</figcaption></figure>"
    )


def _browser_data(report: Report, section: ReportSection) -> dict[str, Any]:
    recipe = report.manifest.recipe
    rows = [asdict(row, dict_factory=_without_blanks) for row in section.examples]
    if not rows:
        return {"rows": rows}
    spec = recipe.specs[section.task]
    permutes = spec.objective == "permuted"
    if permutes and recipe.max_length <= _WIDEST_MATRIX:
        data = Dataset(report.files, section.split, section.task)
        for row in rows:  # the very matrix that the model is given
            blocked = data.batch([row["row"]], epoch=0)["perm_mask"] != 0
            row["blocked"] = b64encode(np.packbits(blocked).tobytes()).decode()
    return {"rows": rows, "labels": spec.labels, "permutes": permutes}


def _without_blanks(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if value not in (None, "") and value is not False}
