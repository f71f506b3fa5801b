"""The pages of the manual, as a Markdown parser reads them."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from tests.building import ROOT

PAGES = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"]
PAGES += sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))
RUN = {"sh", "python"}
NOT_RUN = "console"  # commands that need a network, a cluster, a GPU or hours
OUTPUT = "output"  # lines that the block before it prints, in order; "..." stands for anything
NOT_CODE = {"text", "json", "yaml", "mermaid", OUTPUT}

_HEREDOC = r"[^\n]*<<-?\s*['\"]?(\w+)['\"]?[^\n]*\n.*?^\1$"
_COMMAND = re.compile(rf"{_HEREDOC}|(?:\\\n|[^\n])+", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str
    line: int


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def tokens_of(page):
    return MarkdownIt().enable("table").parse(text_of(page))


def inline_tokens_of(page):
    return [child for token in tokens_of(page) for child in token.children or ()]


def blocks_of(page):
    blocks = [token for token in tokens_of(page) if token.type in ("fence", "code_block")]
    return [Block(block.info, block.content, block.map[0] + 1) for block in blocks]


def missing_line(shown, printed):
    """The first line of an output block that was not printed in its turn, or None."""
    lines = (" ".join(line.split()) for line in printed.splitlines())
    for line in shown.splitlines():
        pattern = ".*".join(re.escape(" ".join(part.split())) for part in line.split("..."))
        if line.strip(" .") and not any(re.fullmatch(pattern, real) for real in lines):
            return line
    return None


def commands_in(script):
    """Each with its heredoc or its continuation lines."""
    return [command[0] for command in _COMMAND.finditer(script)]


def words_of(command):
    """Without a heredoc's text. Operators such as > and && are words of their own."""
    line = command.replace("\\\n", " ").partition("\n")[0]
    words = shlex.shlex(line, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    return list(words)


def is_operator(word):
    return set(word) <= set("<>|&;()")


def calls_in(script):
    """The arguments of each call of corpusforge, also after `python -m` or a variable."""
    for command in commands_in(script):
        if "corpusforge " not in command.partition("\n")[0]:
            continue
        parts = [[]]
        for word in words_of(command):
            if is_operator(word):
                parts.append([])
            else:
                parts[-1].append(word)
        for words in parts:
            names = [Path(word).name for word in words]
            if "corpusforge" in names and not {"git", "cd", "pip"} & {*names[:1]}:
                yield words[names.index("corpusforge") + 1 :]
