"""Each page's commands and Python blocks run as they are written, in order, in an empty folder."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from corpusforge.cli import app
from tests.building import ROOT, made_up_texts, write_jsonl
from tests.manual.files import write_files_for
from tests.manual.pages import (
    NOT_RUN,
    OUTPUT,
    PAGES,
    RUN,
    blocks_of,
    calls_in,
    commands_in,
    is_operator,
    missing_line,
    words_of,
)
from tests.manual.results import RESULTS

torch = pytest.importorskip("torch")

_PROGRAM = 'corpusforge() { "$PYTHON" -m corpusforge "$@"; }\n'


def run_command(command):
    """corpusforge runs in this process, which spares its start-up, unless it needs a shell."""
    words, saved_as = words_of(command), None
    if words[-2:-1] == [">"]:
        *words, _, saved_as = words
    is_plain = not any(map(is_operator, words)) and not set("$*~`") & set(command)
    if is_plain and words and Path(words[0]).name == "corpusforge":
        result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
        assert result.exit_code == 0, f"{command}\n{result.output}"
        if saved_as:
            Path(saved_as).write_text(result.stdout, "utf-8")
        print(result.stderr if saved_as else result.output, end="")
    else:
        variables = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": str(ROOT)}
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(
            ["bash", "-eo", "pipefail", "-c", _PROGRAM + command], env=variables, check=True
        )


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # models this small lose time to more
    yield tmp_path
    torch.set_num_threads(threads)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("page", [p for p in PAGES if any(b.language in RUN for b in blocks_of(p))])
def test_a_page_runs(page, folder, capfd):
    write_files_for(page, folder)
    names = {"__name__": "example"}
    for language, code, line in blocks_of(page):
        printed = capfd.readouterr().out
        if language == OUTPUT:
            missing = missing_line(code, printed)
            assert missing is None, (
                f"{page}:{line} shows {missing!r}, but this is printed:\n{printed}"
            )
        elif language == "python":
            script = folder / f"line_{line}.py"  # numba and tracebacks read the source
            script.write_text(code, "utf-8")
            exec(compile(code, script, "exec"), names)
        elif language == "sh":
            for command in commands_in(code):
                run_command(command)
    if page in RESULTS:
        RESULTS[page](folder)


def test_the_small_llama_ends_the_texts_that_it_has_memorised(folder):
    """The guide's tokenizer, with few texts and enough steps."""
    from transformers import pipeline

    texts = [f"{name} {text}" for name, text in zip("ABCD", made_up_texts(4, 1), strict=True)]
    write_jsonl(folder / "corpus.jsonl", texts)
    run_command(next(iter(commands_in(blocks_of("docs/small-llama.md")[0].code))))
    rows = "--tokenizer tokenizer.json --max-length 128"
    run_command(f"corpusforge build llama corpus.jsonl -o data {rows}")
    steps = "--steps 80 --batch-size 1 --learning-rate 0.003"
    run_command(f"corpusforge train data --size tiny {steps} -o run")

    generate = pipeline("text-generation", "run")
    for text in texts:
        assert generate(text[0], max_new_tokens=60, do_sample=False) == [{"generated_text": text}]


def test_the_readmes_first_build_runs_in_a_checkout(folder):
    """Its block is not run, since it installs first."""
    shutil.copytree(ROOT / "docs", "docs")
    first = next(block for block in blocks_of("README.md") if block.language == NOT_RUN)
    [arguments] = calls_in(first.code)
    run_command(shlex.join(["corpusforge", *arguments]))
    assert list(folder.glob("*/train/*.arrow"))


def test_a_script_runs_as_in_a_shell(folder):
    script = """\
# It's a comment.
cat > a.txt <<'END'
corpusforge, don't

END
corpusforge recipes \\
    bert > b.yaml  # a copy
corpusforge --version | cut -d' ' -f1 >> a.txt
"""
    for command in commands_in(script):
        run_command(command)
    assert Path("a.txt").read_text() == "corpusforge, don't\n\ncorpusforge\n"
    assert Path("b.yaml").read_text() == (ROOT / "pipelines/bert.yaml").read_text()
    with pytest.raises(AssertionError, match="No such option"):
        run_command("corpusforge recipes --all")


def test_shown_output_must_be_printed_whole_and_in_order():
    printed = "Read  100 documents in 0.3 s\nWrote 12 rows\n"
    assert missing_line("Read 100 documents in ... s\n...\nWrote 12 rows\n", printed) is None
    assert missing_line("Wrote 12\n", printed) == "Wrote 12"
    assert missing_line("Wrote 12 rows\nRead ...\n", printed) == "Read ..."
