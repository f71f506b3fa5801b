"""Each task shape on real data against its baseline, with small models and slices that suit a CPU.

    python -m benchmarks.finetuning TASKS [--corpus FILE] [--only NAME]...

TASKS holds the gzipped task files named below. The ELMo runs pretrain a tiny model on --corpus, and
are left out without it. Each command is printed with its results, and the first score that it
logged, which is that of the untrained head.
"""

import argparse
import contextlib
import io
import json
import shlex
import tempfile
import time
from pathlib import Path

from corpusforge.cli import app

MINI = "--model sentence-transformers/all-MiniLM-L6-v2 --batch-size 16"
GPT = "--model distilbert/distilgpt2"
SST2 = "--train sst2/train.tsv.gz --dev sst2/dev.tsv.gz"
MOOD = (
    "evaluate classify --model HuggingFaceTB/SmolLM2-135M --data sst2/dev.tsv.gz --limit 300 "
    r"--label 0=negative --label 1=positive --template 'Review: {text}\nSentiment:'"
)
RUNS = {
    "sst2": f"finetune classify {MINI} {SST2} --epochs 1 --limit 800 --dev-limit 300 "
    "--learning-rate 2e-4",
    "stsb": f"finetune classify {MINI} --train stsb/train.tsv.gz --dev stsb/dev.tsv.gz "
    "--epochs 1 --limit 480 --dev-limit 300 --learning-rate 2e-4",
    "mrpc": f"finetune classify {MINI} --train mrpc/train.tsv.gz --dev mrpc/dev.tsv.gz "
    "--epochs 1 --learning-rate 1e-4",
    "lcqmc": "finetune classify --model google-bert/bert-base-chinese --train lcqmc/test.tsv.gz "
    "--dev lcqmc/dev.tsv.gz --epochs 1 --batch-size 16 --limit 640 --dev-limit 400 "
    "--learning-rate 5e-5",
    "wnut17": f"finetune tag {MINI} --train wnut17/train.conll.gz --dev wnut17/dev.conll.gz "
    "--epochs 1 --limit 1200 --dev-limit 300 --learning-rate 3e-4 --batch-size 8",
    "squad": "finetune squad --model google/bert_uncased_L-2_H-128_A-2 --batch-size 16 "
    "--train squad/train-subset-v1.1.json.gz --dev squad/dev-v1.1.json.gz --dev-limit 2000",
    "copa": "finetune choice --model google-bert/bert-base-uncased --train copa/copa-dev.xml.gz "
    "--dev copa/copa-test.xml.gz --epochs 2 --batch-size 16 --learning-rate 5e-5",
    "gpt-sst2": f"finetune classify {GPT} --epochs 1 --batch-size 16 {SST2} --limit 480 "
    "--dev-limit 300 --learning-rate 2e-4",
    "zero-shot-sst2": MOOD,
    "few-shot-sst2": f"{MOOD} --shots 4 --train sst2/train.tsv.gz",
    "zero-shot-copa": f"evaluate choice {GPT} --data copa/val.jsonl.gz",
    **{
        f"elmo-{join}": f"finetune classify --model ELMO --epochs 1 {SST2} --limit 8000 "
        f"--learning-rate 1e-2 --join {join}"
        for join in ("none", "input", "both")
    },
}


def run(command: str, paths: dict[str, Path], tasks: Path) -> str:
    """What the command prints. It runs in this process, to import torch only once."""
    words = shlex.split(command)
    words = [str(paths.get(word, tasks / word if word.endswith(".gz") else word)) for word in words]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app(words, standalone_mode=False)
    return printed.getvalue().strip()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--corpus", type=Path)
    parser.add_argument("--only", action="append", choices=list(RUNS))
    options = parser.parse_args(argv)
    names = [name for name in options.only or RUNS if options.corpus or "ELMO" not in RUNS[name]]
    with tempfile.TemporaryDirectory() as scratch:
        paths = {"CORPUS": options.corpus} | {n: Path(scratch, n) for n in ("WORDS", "ELMO")}
        for name in names:
            command, paths["RUN"] = RUNS[name], Path(scratch, name)
            if "ELMO" in command and not paths["ELMO"].exists():
                build = "build elmo CORPUS -o WORDS --set rows.vocabulary_size=3000"
                for step in build, "train WORDS --size tiny --steps 100 -o ELMO":
                    run(step, paths, options.tasks)
            command += " -o RUN" if command.startswith("finetune") else ""
            started = time.process_time()
            results = run(f"{command} --json", paths, options.tasks)
            print(f"{name} ({time.process_time() - started:.0f} CPU s): corpusforge {command}")
            if paths["RUN"].exists():
                first = (paths["RUN"] / "metrics.jsonl").read_text().partition("\n")[0]
                print(f"  before: {json.dumps(dict(list(json.loads(first).items())[2:]))}")
            print(f"  result: {results}", flush=True)


if __name__ == "__main__":
    main()
