"""No module leans on a package that only happens to come with another."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.building import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def imported_by(*folders):
    names = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.add(node.module)
    standard = {"compression", *sys.stdlib_module_names}  # the first from Python 3.14 on
    return {name.partition(".")[0] for name in names} - {"corpusforge", *standard}


def test_what_is_imported_is_what_is_declared():
    optional = PROJECT["optional-dependencies"]
    extras = [optional[name] for name in optional.keys() - {"dev", "docs", "peers"}]
    requirements = [text for needs in (PROJECT["dependencies"], *extras) for text in needs]
    homes = packages_distributions()
    used = {homes.get(name, [name])[0] for name in imported_by("corpusforge", "trainers")}
    used.add("jieba")  # its files are read without importing it
    declared = {Requirement(text).name for text in requirements}
    assert set(map(canonicalize_name, used)) == set(map(canonicalize_name, declared))
