"""A run's history, as metrics.jsonl, TensorBoard events and a plot."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from corpusforge.storage.location import on_disk

Entry = dict[str, Any]  # "step", "split", and metrics by name
METRICS = "metrics.jsonl"
_NAMED_LINES = 10


class Logs:
    """Writes a run's metrics as JSON Lines and as TensorBoard events.

    It starts from `history`, which drops whatever a stopped run logged after its checkpoint.
    """

    def __init__(self, folder: Path, history: Sequence[Entry]) -> None:
        self._folder = folder
        (folder / METRICS).write_bytes(b"")
        (folder / "tensorboard").mkdir(exist_ok=True)
        for old in (folder / "tensorboard").glob("events.out.tfevents.*"):
            old.unlink()
        # SummaryWriter writes from a thread, where a full disk would go unreported.
        self._events = EventsWriter(str((folder / "tensorboard" / "events").resolve()))
        self.add(*history)

    def add(self, *entries: Entry) -> None:
        with (self._folder / METRICS).open("a") as lines:
            lines.writelines(json.dumps(entry) + "\n" for entry in entries)
        for entry in entries:
            values = [
                Summary.Value(tag=f"{entry['split']}/{name}", simple_value=value)
                for name, value in entry.items()
                if name not in ("step", "split")
            ]
            summary = Summary(value=values)
            self._events.write_event(
                Event(wall_time=time.time(), step=entry["step"], summary=summary)
            )
        self._events.flush()

    def close(self) -> None:
        self._events.close()


def read_history(folder: Path) -> list[Entry]:
    return [json.loads(line) for line in (folder / METRICS).read_bytes().splitlines()]


def plot_losses(folder: Path, history: Sequence[Entry]) -> None:
    """Draw loss.png, with one panel for each objective and in it a dotted line for each source."""
    keys = list(dict.fromkeys(key for entry in history for key in entry if key.endswith("/loss")))
    if not (names := [key for key in keys if ": " not in key]):
        return  # every step so far was skipped
    columns = min(len(names), 3)
    rows = -(-len(names) // columns)
    figure = Figure(figsize=(4.5 * columns, 3.2 * rows), layout="constrained")
    for number, name in enumerate(names, 1):
        panel = figure.add_subplot(rows, columns, number, xlabel="step", ylabel="loss")
        panel.set_title(name.removesuffix("/loss"), parse_math=False)
        lines = [("train", name, "k-", "train"), ("validation", name, "ko", "validation")]
        own = (key for key in keys if key.endswith(f": {name}"))
        lines += [("validation", key, ".:", key.removesuffix(f": {name}")) for key in own]
        for split, key, style, label in lines:
            points = [(e["step"], e[key]) for e in history if e["split"] == split and key in e]
            if points:
                panel.plot(*zip(*points, strict=True), style, label=label)
        for text in panel.legend(handles=panel.lines[:_NAMED_LINES]).get_texts():
            text.set_parse_math(False)
    with on_disk(folder / "loss.png").writing() as partial:
        figure.savefig(partial, format="png")
