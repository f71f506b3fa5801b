"""The report in a terminal. Colour only repeats what the characters say."""

from collections.abc import Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from corpusforge.inspection.decoding import DecodedRow, DecodedToken
from corpusforge.inspection.findings import Finding
from corpusforge.inspection.report import Report, ReportSection
from corpusforge.inspection.selection import MARKS
from corpusforge.report.terminal import console, print_rows, printable
from corpusforge.report.wording import counted

_FATES = "⟦masked⟧  ⟦true→random⟧  ⟦kept=⟧"
_FATE_STYLES = {"masked": "bold blue", "random": "bold red", "kept": "bold green"}
_VERDICTS = {"ok": ("ok", "green"), "off": ("OFF", "bold red"), "look": ("look", "yellow")}


def print_report(report: Report) -> None:
    screen = console()
    print_rows(report.summary)
    for section in report.sections:
        screen.print()
        screen.print(Text.assemble((section.title, "bold"), f", {section.reach}"))
        if section.split == "train" and section.examples:
            if keys := _key(report, section):
                screen.print(Text(f"Key: {'  '.join(keys)}", "dim"))
            for row in section.examples:
                print_row(screen, row)
            screen.print()
        _print_findings(screen, section)
    screen.print()
    screen.print(Text(report.conclusion, "bold red" if report.failures else "bold green"))


def _key(report: Report, section: ReportSection) -> list[str]:
    spec, keys = report.manifest.recipe.specs[section.task], []
    if spec.corruption and spec.objective != "seq2seq":
        keys += ["⟦target#rank⟧" if spec.objective == "permuted" else _FATES, "to·ken·s of a word"]
    keys += [f"{name}^" for name in spec.labels if name != "span_boundaries"]
    if spec.rows.holds_words:
        keys.append("word? is predicted as <UNK>")
    return keys


def print_row(screen: Console, row: DecodedRow) -> None:
    facts = counted(row.tokens, "token")
    facts += f", {counted(row.targets, 'target')}" if row.targets else ""
    label = f", label: {printable(row.label)}" if row.label is not None else ""
    screen.print()
    screen.print(Text.assemble(f"Row {row.row}: {facts}", (label, "bold")))
    for segment in row.segments:
        source = f"{segment.name} (document {segment.document})".strip()
        line = Text.assemble((f"  {source}: ", "cyan"), *_spell(segment.pieces))
        screen.print(line, soft_wrap=not screen.is_terminal)
    for document, origin in {s.document: s.origin for s in row.segments}.items():
        screen.print(Text(f"  Document {document} is {printable(origin)}", "dim"), soft_wrap=True)


def _spell(tokens: list[DecodedToken]) -> Iterator[tuple[str, str]]:
    for index, token in enumerate(tokens):
        yield " " if token.space and index else "", ""
        text = printable(token.text) + ("^" if token.flagged else "")
        if not token.fate:
            is_rare_word = token.unknown and token.text.upper().strip("[<>]") != "UNK"
            style = "yellow" if token.unknown else "dim" if token.special else ""
            yield f"{text}?" if is_rare_word else text, style
            continue
        if token.opens or not (index and tokens[index - 1].fate):
            yield f"⟦{token.level}: " if token.level in MARKS else "⟦", "dim"
        elif not token.space:
            yield "·", "dim"
        yield text if text.strip() else "␣" * len(text), _FATE_STYLES[token.fate]
        yield _suffix(token), _FATE_STYLES[token.fate].removeprefix("bold ")
        if index + 1 == len(tokens) or tokens[index + 1].opens or not tokens[index + 1].fate:
            yield "⟧", "dim"


def _suffix(token: DecodedToken) -> str:
    part = f"({token.targets}/{len(token.ids)})" if token.targets < len(token.ids) else ""
    if token.rank is not None:
        return f"{part}#{token.rank}"
    return part + {"masked": "", "random": f"→{printable(token.shown)}", "kept": "="}[token.fate]


def _print_findings(screen: Console, section: ReportSection) -> None:
    """Print a section's findings. Of validation's, which repeat training's, print the odd ones."""
    lines, passed = [[Text(heading, "dim") for heading in ("", "", "found", "promised")]], 0
    for finding in section.findings:
        stands_out = finding.verdict in ("off", "look") or finding.name == "shared passages"
        if section.split != "validation" or stands_out:
            lines.append(_cells(finding))
        else:
            passed += finding.verdict == "ok"
    if passed:
        lines.append(_cells(Finding("the rest", "ok", counted(passed, "check"), "as in training")))
    if not screen.is_terminal:
        print_rows([cell.plain for cell in line] for line in lines)
        return
    table = Table(box=None, pad_edge=False, show_header=False)
    for index in range(len(lines[0])):
        table.add_column(overflow="fold", no_wrap=index < 2)
    for line in lines:
        table.add_row(*line)
    screen.print(table)


def _cells(finding: Finding) -> list[Text]:
    verdict = Text(*_VERDICTS.get(finding.verdict, ("", "")))
    found, promised = printable(finding.found), printable(finding.promised)
    return [verdict, Text(finding.name), Text(found), Text(promised, "dim")]
