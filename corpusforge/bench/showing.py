"""Measurements as a table and as a plot."""

from collections.abc import Sequence
from pathlib import Path

from corpusforge.bench.measuring import Measurement
from corpusforge.report.terminal import print_rows
from corpusforge.report.wording import counted


def print_table(results: Sequence[Measurement]) -> None:
    columns = [_cells(result, results) for result in results]
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    print_rows(rows, ["", *(result.recipe for result in results)])


def _cells(result: Measurement, results: Sequence[Measurement]) -> dict[str, str]:
    fewest = min((r for r in results if r.recipe == result.recipe), key=lambda r: r.workers)

    def speed(seconds: float | None) -> str:
        if not seconds:
            return ""
        rates = (
            f"{result.input_mb / seconds:,.0f} MB/s, {result.tokens / seconds / 1e6:,.1f}M tokens/s"
        )
        return f"{seconds:.2f} s, {rates}"

    return {
        "Workers": str(result.workers),
        "Input": f"{result.input_mb:,.1f} MB",
        "Tokens in rows": f"{result.tokens:,}",
        "Build": speed(result.seconds),
        **{f"  {stage}": speed(result.stage_seconds.get(stage)) for stage in _stages(results)},
        "Speed-up": f"{fewest.seconds / result.seconds:.2f}×",
        "Holding the GIL": "" if result.gil_share is None else f"{result.gil_share:.1%}",
        "Serial": "" if result.serial_share is None else f"{result.serial_share:.1%}",
        "Peak memory": f"{result.peak_memory_mb:,.0f} MB",
        "Shard bytes a token": f"{result.shard_bytes_per_token:.2f}",
        "Reading": f"{result.reading_tokens_per_second / 1e6:,.1f}M tokens/s",
        "Start-up": f"{result.start_up_seconds:.2f} s",
        "Compilation": f"{result.compilation_seconds:.1f} s",
    }


def save_plot(results: Sequence[Measurement], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.6 + 0.4 * len(results)), layout="constrained")
    times, speeds = figure.subplots(1, 2, sharey=True)
    places, starts = range(len(results)), [0.0] * len(results)
    for stage in _stages(results):
        seconds = [result.stage_seconds.get(stage, 0.0) for result in results]
        times.barh(places, seconds, left=starts, label=stage)
        starts = [start + length for start, length in zip(starts, seconds, strict=True)]
    names = [f"{r.recipe}, {counted(r.workers, 'worker')}" for r in results]
    times.set_yticks(places, names, parse_math=False)
    times.invert_yaxis()
    times.set_xlabel("seconds")
    bars = speeds.barh(places, [result.mb_per_second for result in results], color="0.5")
    speeds.bar_label(bars, fmt="%.0f", padding=3)
    speeds.set_xlabel("MB a second")
    speeds.margins(x=0.12)
    figure.legend(loc="outside upper left", ncols=6, frameon=False)
    figure.savefig(path, dpi=150)


def _stages(results: Sequence[Measurement]) -> list[str]:
    return list(dict.fromkeys(stage for result in results for stage in result.stage_seconds))
