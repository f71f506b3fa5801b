"""The manual's plug-in, and ones that misbehave."""

import json
import re
import sys
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from typer.testing import CliRunner

import corpusforge
from corpusforge import CorpusforgeError
from corpusforge.cli import app
from corpusforge.plugins import (
    Classes,
    Corruption,
    CorruptionSpec,
    Draft,
    Fates,
    Lists,
    Replace,
    RowBuilder,
    RowSpec,
    draw_targets,
    uniforms,
)
from tests.building import ROOT, WORDPIECE, made_up_texts, shard_bytes, shard_rows, write_jsonl
from tests.engine.test_ray import cluster, ray_environment  # noqa: F401
from tests.inspection.damage import off

EXAMPLE = re.search(r"(?s)<<'END'\n(.*?)\nEND", (ROOT / "docs/plugins.md").read_text("utf-8"))[1]
SWAPS = {"rows.kind": "swaps:Sentences", "corrupt.kind": "swaps:Swap"}


@pytest.fixture
def swaps(ray_environment, tmp_path, monkeypatch):  # noqa: F811
    (tmp_path / "swaps.py").write_text(EXAMPLE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    yield import_module("swaps")
    sys.modules.pop("swaps", None)


def build(tmp_path, settings, name="out", **options):
    source = write_jsonl(tmp_path / "in.jsonl", made_up_texts(40))
    settings = {"window_tokens": 2048, "max_length": 32, "validation": 0.2, **settings}
    corpusforge.build(
        "roberta", source, tmp_path / name, tokenizer=WORDPIECE, settings=settings, **options
    )
    return tmp_path / name


def test_the_example_gives_the_same_bytes_on_threads_and_on_ray(swaps, cluster, tmp_path):  # noqa: F811
    assert len(EXAMPLE.splitlines()) < 50
    one = shard_bytes(build(tmp_path, SWAPS, "one", workers=1))
    assert len(one) > 2
    assert shard_bytes(build(tmp_path, SWAPS, "two", workers=2)) == one
    assert shard_bytes(build(tmp_path, SWAPS, "ray", executor="ray")) == one


def test_a_class_that_no_node_can_import_is_sent_to_ray(swaps, cluster, tmp_path):  # noqa: F811
    class Odd(Replace):
        def weigh(self, rows, tokens):
            return rows["input_ids"].values % 2

    here = shard_bytes(build(tmp_path, {"corrupt.kind": Odd}, "here"))
    assert shard_bytes(build(tmp_path, {"corrupt.kind": Odd}, "ray", executor="ray")) == here


def test_a_folder_is_used_without_importing_what_it_names(swaps, tmp_path):
    folder = build(tmp_path, SWAPS)
    del sys.modules["swaps"]
    data = corpusforge.load(folder)
    assert not off(folder)
    for command in ["verify"], ["export", "--format", "parquet", "-o", str(tmp_path / "parquet")]:
        assert CliRunner().invoke(app, [*command, str(folder)]).exit_code == 0
    corpusforge.build("bert", folder, tmp_path / "bert")
    with pytest.raises(CorpusforgeError, match=r"plugins=\[Swap\]"):
        data.batch([0], epoch=1)
    assert "swaps" not in sys.modules

    fresh, every = corpusforge.load(folder, plugins=[swaps.Swap]), np.arange(len(data))
    assert np.array_equal(fresh.batch(every)["input_ids"], data.batch(every)["input_ids"])
    later = fresh.batch(every, epoch=1)
    assert not np.array_equal(later["labels"], data.batch(every)["labels"])
    assert np.array_equal(
        fresh.batch([5], epoch=1)["input_ids"][0],
        later["input_ids"][5][later["attention_mask"][5] > 0],
    )


def test_another_version_of_a_plugin_is_noticed(swaps, tmp_path):
    folder = build(tmp_path, SWAPS)
    assert json.loads((folder / "manifest.json").read_bytes())["recipe"]["rows"]["shortest"] == 4
    swaps.Swap.version = 2
    with pytest.raises(CorpusforgeError, match="from version 1 of swaps:Swap, not 2"):
        corpusforge.load(folder, plugins=[swaps.Swap])
    with pytest.raises(CorpusforgeError, match="--overwrite"):
        build(tmp_path, SWAPS)


RULE = """
from corpusforge.plugins import Corruption, draw_targets
from rule_parts import shift

SPARE = False

def unused():
    return 1

class Rule(Corruption):
    def apply(self, rows, tokens, draw):
        keys = draw.keys._replace(rows=shift(draw.keys.rows))
        return draw_targets(rows, tokens, draw._replace(keys=keys), spare_first=SPARE)
"""
PARTS = "STEP = 1\n\ndef shift(rows):\n    return rows + STEP\n"


@pytest.mark.parametrize(
    ("old", "new", "is_edit"),
    [
        ("draw.keys.rows)", "draw.keys.rows * 2)", True),
        ("SPARE = False", "SPARE = True", True),
        ("STEP = 1", "STEP = 22", True),
        ("return 1", "return 22", False),
        ("(Corruption):", "(Corruption):  # a comment", False),
    ],
)
def test_an_edit_to_a_plugin_is_noticed(old, new, is_edit, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def write_and_import(old, new):
        for name, text in ("rule", RULE), ("rule_parts", PARTS):
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        return import_module("rule").Rule

    write_and_import(old, old)
    settings = {"corrupt.kind": "rule:Rule"}
    before = shard_bytes(folder := build(tmp_path, settings, workers=1))
    edited = write_and_import(old, new)
    if is_edit:
        with pytest.raises(CorpusforgeError, match="rule:Rule has been edited"):
            corpusforge.load(folder, plugins=[edited])
        with pytest.raises(CorpusforgeError, match=r"plugin_code.*--overwrite"):
            build(tmp_path, settings, workers=1)
    build(tmp_path, settings, workers=1, overwrite=is_edit)
    assert len(corpusforge.load(folder, plugins=[edited]).batch([0], epoch=1)["labels"]) == 1
    assert "SPARE" in old or (shard_bytes(folder) != before) == is_edit


class Forgetful(Corruption):
    """Its targets ignore the epoch, though what replaces them does not."""

    def apply(self, rows, tokens, draw):
        keys = draw.keys._replace(epochs=0 * draw.keys.epochs)
        targets = draw_targets(rows, tokens, draw._replace(keys=keys))
        for row in range(len(draw.wanted)):
            place = draw.generator(row).choice(targets["target_positions"].at(row))
            rows["input_ids"].at(row)[place] = tokens.roles["mask"]
        return targets


def test_inspect_notices_targets_that_never_change(tmp_path):
    folder = build(tmp_path, {"corrupt.kind": f"{__name__}:Forgetful", "max_length": 24})
    assert corpusforge.inspect(folder, plugins=[Forgetful]).failures == ["train, dynamic masks"]


class Openings(RowBuilder):
    reach: int = 0
    odds: float = 0.5

    def spec(self, max_length):
        return RowSpec(classes=Classes(names=("heads", "tails"), odds=(0.5, 0.5)))

    def build(self, window, context, rng):
        starts = np.repeat(window.offsets[:-1], 8)
        segments = np.arange(len(starts) + 1), starts, starts + 5
        draft = Draft.framed(window, context, segments, uniforms(rng, len(starts)) < self.odds)
        return replace(draft, stops=draft.stops + self.reach)


class Wild(Corruption):
    from_epoch: int = 0

    def apply(self, rows, tokens, draw):
        targets = draw_targets(rows, tokens, draw)
        if draw.keys.epochs[0] >= self.from_epoch:
            targets["target_positions"].values[-1] = 999
        return targets


class Padded(Corruption):
    """With `extra`, rows grow."""

    extra: int = 0

    def spec(self, max_length):
        return CorruptionSpec(fates=Fates(mask=1, keep=0) if not self.extra else None)

    def source_length(self, max_length):
        return max_length - self.extra

    def apply(self, rows, tokens, draw):
        ids, offsets = rows["input_ids"]
        clean = Lists(ids.copy(), offsets)
        targets = draw_targets(rows, tokens, draw, Fates(mask=1, keep=0))
        grown = np.insert(ids, offsets[1:].repeat(self.extra), tokens.roles["mask"])
        shown = Lists(grown, offsets + self.extra * np.arange(len(offsets)))
        return targets | {"input_ids": shown, "original_ids": clean}


def test_targets_are_judged_by_what_the_model_sees_beside_the_clean_rows(tmp_path):
    assert not off(build(tmp_path, {"corrupt.kind": f"{__name__}:Padded"}))


def test_a_fault_in_a_later_epoch_is_named(tmp_path):
    folder = build(tmp_path, {"corrupt.kind": f"{__name__}:Wild", "corrupt.from_epoch": 2})
    data = corpusforge.load(folder, plugins=[Wild])
    assert len(data.batch([0, 1], epoch=1)["labels"]) == 2
    with pytest.raises(CorpusforgeError, match="Wild made a target beyond"):
        data.batch([0, 1], epoch=2)


def test_a_plugin_is_held_to_what_it_promises(tmp_path):
    kind = {"rows.kind": f"{__name__}:Openings"}
    assert not off(build(tmp_path, kind, "fair"))
    assert {row["label"] for row in shard_rows(tmp_path / "fair")} == {0, 1}
    assert off(build(tmp_path, kind | {"rows.odds": 0.9}, "loaded")) == {"classes"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rows.kind": f"{__name__}:Openings", "rows.reach": 10**6}, "into another passage"),
        ({"rows.kind": f"{__name__}:Openings", "rows.reach": 40}, "a row of over 32 tokens"),
        ({"corrupt.kind": f"{__name__}:Wild"}, "Wild made a target beyond the row's end"),
        ({"corrupt.kind": f"{__name__}:Padded", "corrupt.extra": 2}, "needs objective seq2seq"),
        ({"rows.kind": f"{__name__}:Wild"}, "must be a subclass of RowBuilder"),
        ({"rows.kind": f"{__name__}:Nothing"}, "has no class Nothing"),
        ({"rows.kind": "nowhere.at_all:Rows"}, "PYTHONPATH"),
        ({"rows.kind": f"{__name__}:Openings", "rows.reech": 1}, "unknown key rows.reech"),
    ],
)
def test_a_mistake_in_a_plugin_is_named(settings, message, tmp_path):
    with pytest.raises(CorpusforgeError, match=message):
        build(tmp_path, settings)
