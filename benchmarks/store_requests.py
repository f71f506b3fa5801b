"""Count the requests of a build in an S3 server on loopback, and scale them to a terabyte.

    python -m benchmarks.store_requests TEXT [--recipe bert] [--dedup near] [--document-bytes 2000]

Requests are counted for each part, shard, scratch file and range of one, and for each megabyte of a
long upload. How many of those a terabyte has comes from the engine's own plans. With --dedup, every
document is taken to be a candidate, which is the worst case.
"""

import argparse
import re
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import unquote

import numpy as np
from pytest import MonkeyPatch

from benchmarks.scaling import real_documents, up_to, write_lines
from corpusforge import build
from corpusforge.dedup.find import find_copies
from corpusforge.dedup.initial_split import InitialSplit
from corpusforge.dedup.minhash import SAMPLE, Bands
from corpusforge.engine.inputs import raw
from corpusforge.engine.rows import regrouping
from corpusforge.engine.rows.windows import WindowPlan
from corpusforge.engine.shards import plan_shards
from corpusforge.jobs.exchange import Exchange, Range, ScratchFile
from corpusforge.jobs.memory import Budget
from corpusforge.recipes.files import load_recipe
from corpusforge.storage.location import TRANSFER_BYTES, Location, locate
from corpusforge.store.files import File
from corpusforge.store.manifest import Manifest
from tests import s3
from tests.gateway import gateway

TERABYTE = 10**12
KINDS = {
    "part": r"in\.jsonl|part-|corpus/|judged-",
    "scratch file": "bundle|copies/|keys-|buckets-|sketches-|matches",
    "shard": "shard-|train/|ation/",
}
SCRATCH = re.compile(r"[^?]*/(bundles|copies)/[^?]+")


def kind_of(method: str, path: str) -> str:
    if method in ("HEAD", "GET") and SCRATCH.match(path):
        return "range"
    return next((kind for kind, name in KINDS.items() if re.search(name, path)), "other")


class Planner:
    """Stands in for a runner. No job runs, and each is taken to fill its sections evenly."""

    def __init__(self, part_bytes: float = 0) -> None:
        self.pool = SimpleNamespace(budget=Budget(TERABYTE, False))
        self.folder, self.is_repair = locate("."), False
        self.units, self._part_bytes = Counter[str](), part_bytes

    def run(self, title: str, work: Any, jobs: Any, needs: Any, _: type) -> list[ScratchFile]:
        plan, results = getattr(self, f"_{title.split()[0].lower()}"), []
        rounds = getattr(getattr(work, "func", work), "__self__", None)
        for job in jobs:
            ranges, size, offsets = plan(rounds, *getattr(work, "args", ()), job.item)
            self.units.update({"scratch file": 1, "range": ranges, "uploaded MB": size / 1e6})
            file = File(path="", size=0, xxh3_128="")
            results.append(ScratchFile(file=file, offsets=offsets))
        return results

    def _regrouping(self, _: None, job: Any) -> tuple[int, float, list[int]]:
        ranges = [source for source in job[1] if isinstance(source, Range)]
        size = sum(own.size for own in ranges) or len(job[1]) * self._part_bytes
        return len(ranges), size, evenly(size, len(job[2]))

    def _hashing(self, rounds: Any, job: Any) -> tuple[int, float, list[int]]:
        keys = 16 * sum(len(span.documents) for span in job[1]) * (rounds.bands.number + 1)
        return 0, keys, evenly(keys, rounds.partitions)

    def _merging(
        self, rounds: Any, keys: Exchange, partitions: range
    ) -> tuple[int, float, list[int]]:
        spans = keys.spans(partitions.start, partitions.stop)
        size = sum(span.size for span in spans)
        return steps(spans), size, evenly(size, len(spans))

    def _sketching(self, rounds: Any, buckets: Exchange, job: Any) -> tuple[int, float, list[int]]:
        part, spans = job[1][0].initial.part, len(job[1])
        shingles = min(SAMPLE, part.tokens / part.documents) if rounds.bands.number else 0
        each = 40 + 8 * rounds.bands.number + 4 * shingles
        size = each * sum(len(span.documents) for span in job[1])
        return len(buckets.paths) + spans, size, evenly(size, spans)  # each reads its part again

    def _comparing(
        self, rounds: Any, documents: int, buckets: int, sketches: Exchange
    ) -> tuple[int, float, list[int]]:
        return len(sketches.sections_for(0, 1)), 24 * documents, [0, 0]


def evenly(size: float, sections: int) -> list[int]:
    return list(np.linspace(0, size, sections + 1, dtype=int).tolist())


def steps(ranges: list[Range]) -> int:
    return sum(-(-own.size // TRANSFER_BYTES) for own in ranges)


def units_at_scale(
    manifest: Manifest, size: int, window_tokens: int, document_bytes: int
) -> Counter[str]:
    corpus, scale, recipe = manifest.corpus, TERABYTE / size, manifest.recipe
    count = TERABYTE // (raw.SLICE_BYTES * raw._MOST_GROWTH)
    totals = "tokens", "held_out_tokens", "removed_tokens", "size"
    part = corpus.parts[0].model_copy(
        update={name: int(corpus.total(name) * scale / count) for name in totals}
        | {"documents": TERABYTE // count // document_bytes}
    )
    files = [*corpus.parts, *corpus.verdicts, *manifest.shards]
    uploaded = scale * sum(file.size for file in files)
    units = Counter({"part": count, "other": 1, "uploaded MB": uploaded / 1e6})
    if corpus.dedup:
        bands, planner = Bands(*map(int, re.findall(r"\d+", corpus.dedup))), Planner()
        firsts = range(0, count * part.documents, part.documents)
        parts = [InitialSplit(part, first, manifest.holdout, False, False) for first in firsts]
        find_copies(parts, bands, "all", None, None, planner)  # type: ignore[arg-type]
        units += planner.units + Counter(range=count)  # each part reads its matches
    corpus = corpus.model_copy(update={"parts": [part] * count})
    for split, task in {(shard.split, shard.task) for shard in manifest.shards}:
        plan = WindowPlan.of(locate("."), corpus, split, manifest.holdout, window_tokens)
        planner = Planner(part.size / part.tokens * plan.text.tokens / count)
        shares = plan_shards(recipe, task, plan)
        with tempfile.TemporaryDirectory() as nowhere:
            text = replace(plan.text, folder=locate(nowhere))
            with regrouping.regrouped(text, shares, planner, True) as shares:  # type: ignore[arg-type]
                units.update(shard=len(shares), range=sum(len(share.ranges) for share in shares))
        units += planner.units
    units["long file"] = units["part"] + units["shard"] + units["scratch file"]
    return units


def count_upload(server: Any, bucket: str, megabytes: int) -> int:
    before = len(server.requests)
    (locate(bucket) / "upload").write_bytes(bytes(megabytes * 10**6))
    return len(server.requests) - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", help="a folder, file or glob")
    parser.add_argument("--recipe", default="bert")
    parser.add_argument("--dedup", choices=["exact", "near"])
    parser.add_argument("--document-bytes", type=int, default=2000, help="in the terabyte")
    parser.add_argument("--megabytes", type=float, default=24)
    options, patch = parser.parse_args(), MonkeyPatch()

    with tempfile.TemporaryDirectory() as scratch:
        # Short documents give a part an index of several reads, as a large part has.
        # Copies give each part a file of verdicts.
        texts = enumerate(real_documents(options.text, 500))
        documents = up_to(
            options.megabytes, (t for n, t in texts for _ in range(1 + (n % 99 == 0)))
        )
        data = write_lines(Path(scratch, "in.jsonl"), documents).read_bytes()
        bucket = s3.new_bucket(patch, Path(scratch))
    source, usual = bucket.put("in.jsonl", data), load_recipe(options.recipe).window_tokens
    read, reads = Range.read, list[int]()

    def counted(own: Range, folder: Location) -> bytes:
        reads.append(not folder.path and own.size > 0)
        return read(own, folder)

    patch.setattr(Range, "read", counted)
    with gateway(bucket.endpoint) as server:
        s3.send_to(patch, server.url)
        settings = {"window_tokens": usual // 16}
        out = f"{bucket.url}/out"
        manifest = build(options.recipe, source, out, dedup=options.dedup, settings=settings)
        seen = [(method, unquote(path)) for method, path in server.requests]
        counts = Counter(kind_of(*request) for request in seen)
        short, long, longer = (count_upload(server, bucket.url, size) for size in (1, 15, 115))
        counts["uploaded MB"] = longer - long
        counts["long file"] = long - short - int(15 * (longer - long) / 100)

    written = {own[0] for method, path in seen if method == "PUT" and (own := SCRATCH.match(path))}
    units = {"part": len(manifest.corpus.parts), "shard": len(manifest.shards), "other": 1}
    units |= {"scratch file": len(written), "range": sum(reads), "uploaded MB": 100, "long file": 1}
    at_scale, total = units_at_scale(manifest, len(data), usual, options.document_bytes), 0.0
    print(f"{'':12}{'here':>8}{'requests':>10}{'a terabyte':>12}{'requests':>10}")
    for kind, number in units.items():
        total += (scaled := counts[kind] / number * at_scale[kind])
        print(f"{kind:12}{number:8,}{counts[kind]:10,}{at_scale[kind]:12,.0f}{scaled:10,.0f}")
    print(f"A terabyte takes about {total:,.0f} requests.")


if __name__ == "__main__":
    main()
