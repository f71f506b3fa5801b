"""A digest of a plug-in's code, by which a folder notices that the plug-in has been edited."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path

import xxhash

from corpusforge.units.functions import fingerprint

_KEPT = "__code_digest__"  # on the class, with which it travels to other processes


def code_digest(plugin: type, afresh: bool = False) -> str:
    """Hash the class and all that it uses of its author's code.

    An imported class stays what it was, whatever becomes of its file. One from a notebook or a
    function counts with the values that it reads, which may change: `afresh` looks at them again.
    """
    is_imported, digest = vars(plugin).get(_KEPT, (False, ""))
    if not digest or (afresh and not is_imported):
        is_at_top = plugin.__module__ != "__main__" and "<locals>" not in plugin.__qualname__
        source = _source_digest(plugin) if is_at_top else None
        digest = source or fingerprint(plugin, plugin.__module__)
        setattr(plugin, _KEPT, (bool(source), digest))
    return str(digest)


def _source_digest(plugin: type) -> str | None:
    """Hash the source, if there is any. Comments, layout and unrelated definitions do not count."""
    name, seen = plugin.__qualname__.partition(".")[0], set[tuple[str, str]]()
    code = sorted(set(_code_behind(plugin.__module__, {name}, seen)))
    return xxhash.xxh3_64_hexdigest("\n".join(code).encode()) if code else None


def _code_behind(module: str, names: set[str], seen: set[tuple[str, str]]) -> Iterator[str]:
    """Yield the module's statements that set these names, and those that they need."""
    names = {name for name in names if (module, name) not in seen}
    seen |= {(module, name) for name in names}
    if not names or not (file := _file_of(module)):
        return
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    for statement in ast.parse(file.read_bytes()).body:
        if not _names_set_by(statement) & {*names, "*"}:
            continue
        used = _names_in(statement)
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            yield ast.unparse(statement)
            yield from _code_behind(module, used, seen)
        for other in _modules_imported_by(statement, package):
            if _has_same_author(other, module):
                wanted = used | {name for home, name in seen if home == module}
                yield from _code_behind(other, wanted, seen)


def _names_in(statement: ast.stmt) -> set[str]:
    fields = (field for node in ast.walk(statement) for field in ast.iter_fields(node))
    names = (value for key, value in fields if key in ("id", "attr", "name", "asname") and value)
    return {part for name in names for part in name.split(".")}


def _names_set_by(statement: ast.stmt) -> set[str]:
    """Any statement but a definition or an assignment may change whatever it mentions."""
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        return {statement.name}
    if isinstance(statement, ast.Assign):
        return {name for target in statement.targets for name in _names_in(ast.Expr(target))}
    return _names_in(statement)


def _modules_imported_by(statement: ast.stmt, package: str) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield from (parent, *(f"{parent}.{alias.name}" for alias in node.names))


def _has_same_author(module: str, other: str) -> bool:
    """Return whether they share a package, or a folder other than that of libraries."""
    tops = {name.partition(".")[0] for name in (module, other)}
    files = [file for top in tops if (file := _file_of(top))]
    folders = {file.parents[file.stem == "__init__"] for file in files}
    are_neighbours = len(files) == 2 and len(folders) == 1 and "-packages" not in min(folders).name
    return "corpusforge" not in tops and (len(tops) == 1 or are_neighbours)


def _file_of(module: str) -> Path | None:
    with suppress(ImportError, ValueError):  # it is a name inside a module, or a notebook
        spec = find_spec(module)
        if spec and spec.origin and spec.origin.endswith(".py") and Path(spec.origin).is_file():
            return Path(spec.origin)
    return None
