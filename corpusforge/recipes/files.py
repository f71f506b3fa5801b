"""Finding recipes, reading their YAML, and saying what is wrong with one."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib import resources
from itertools import chain
from typing import Any

import yaml
from pydantic import ValidationError

from corpusforge.errors import CorpusforgeError
from corpusforge.objectives.selection import Select, Span
from corpusforge.recipes.kinds import CORRUPTIONS, ROW_BUILDERS, import_plugin
from corpusforge.recipes.plugin_code import code_digest
from corpusforge.recipes.recipe import Recipe, Train
from corpusforge.section import BadKey, Kind, Section
from corpusforge.storage.decoding import decode_text
from corpusforge.storage.urls import local_path

RecipeSource = str | os.PathLike[str] | Mapping[str, Any]  # a name, a YAML file or its keys
_ONE_OF = {"select.unit", "select.shares", "select.stages"}  # setting one replaces the others
_MOST_BYTES, _MOST_VALUES = 100_000, 10_000
_NAMES = (
    "tokenizer",
    "text_field",
    "encoding",
    "file",
    "dictionary",
    "phrases",
    "entities",
    "sentinel",
)


def bundled_recipes() -> dict[str, str]:
    """Return the YAML text of each bundled recipe, by name."""
    files = resources.files("corpusforge.pipelines").iterdir()
    texts = {f.name[:-5]: f.read_text("utf-8") for f in files if f.name.endswith(".yaml")}
    return dict(sorted(texts.items()))


def recipe_text(name: str) -> str:
    """Return the YAML of a bundled recipe, or of the file at that path."""
    bundled = bundled_recipes()
    if name in bundled:
        return bundled[name]
    path = local_path(name)
    if not path.is_file():
        raise CorpusforgeError(f"no recipe {name}: give a YAML file or one of {', '.join(bundled)}")
    if path.stat().st_size > _MOST_BYTES:
        raise CorpusforgeError(f"{name} is no recipe: it has over {_MOST_BYTES:,} bytes")
    try:
        return decode_text(path.read_bytes())
    except UnicodeError:
        raise CorpusforgeError(f"recipe {name} is not UTF-8 text") from None


def parse_yaml(
    text: str, origin: str, loader: Any = yaml.SafeLoader, most_values: int = _MOST_VALUES
) -> Any:
    try:
        node = (parser := loader(text)).get_single_node()
        _count_values(node, origin, most_values)
        return node and parser.construct_document(node)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise CorpusforgeError(f"{origin} is not YAML: {' '.join(str(error).split())}") from None


def _count_values(node: yaml.Node | None, origin: str, most: int) -> int:
    """Count values as aliases multiply them, and refuse equal keys, of which PyYAML keeps one."""
    if isinstance(node, yaml.MappingNode):
        for key, uses in Counter(
            str(key.value) for key, _ in node.value if isinstance(key, yaml.ScalarNode)
        ).items():
            if uses > 1:
                raise CorpusforgeError(f"{origin} has the key {key} twice: keep one")
        children = list(chain.from_iterable(node.value))
    else:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
    count = 1
    for child in children:
        if (count := count + _count_values(child, origin, most)) > most:
            raise CorpusforgeError(f"{origin} has over {most:,} values, with its aliases")
    return count


def parse_setting(key: str, text: str) -> Any:
    """Return the value of `--set key=text`: YAML, but for names such as [MASK] or 2024."""
    if text != "null" and (key.startswith("text.special_tokens.") or key.endswith(_NAMES)):
        return text
    return parse_yaml(text, f"the value of {key}")


def read_keys(source: RecipeSource) -> tuple[str, dict[str, Any]]:
    """Return what to call a recipe in messages, and its keys as they are written."""
    if isinstance(source, Mapping):
        return "dict", _unshared(dict(source))
    if not isinstance(source, str | os.PathLike):
        raise CorpusforgeError(
            f"a recipe is a name, a YAML file or a dict, not a {type(source).__name__}: check the "
            "order of the arguments"
        )
    name = os.fspath(source)
    if not isinstance(written := parse_yaml(recipe_text(name), f"recipe {name}"), dict):
        raise CorpusforgeError(f"recipe {name} has no keys; `corpusforge recipes bert` prints one")
    return name, written


def load_recipe(
    source: RecipeSource,
    settings: Mapping[str, Any] | None = None,
    asked: Mapping[str, Any] | None = None,
) -> Recipe:
    """Read a recipe and override it with dotted `settings`, such as {"select.rate": 0.2}.

    A key without effect is refused. `asked` are the user's own settings, if a model gave the rest.
    """
    name, written = read_keys(source)
    fields = _with_settings(written, settings or {})
    try:
        recipe = Recipe.model_validate(fields, context=_find_plugin)
    except ValidationError as error:
        problems = "; ".join(explain(problem) for problem in error.errors())
        raise CorpusforgeError(f"recipe {name}: {problems}") from None
    recipe.require_learnable()
    asked = dict(leaves(settings or {} if asked is None else asked))
    idle = [
        f"{key} has no effect, as {why}"
        for key, value, why in _idle_keys(recipe, fields)
        if key in asked or not _is_left_over(key, value, written)
    ]
    if idle:
        raise CorpusforgeError(f"recipe {name}: {'; '.join(idle)}: leave that out")
    return recipe


def _with_settings(written: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = _unshared(written)
    for key, value in settings.items():
        *parents, leaf = key.split(".")
        section = fields
        for parent in parents:
            if section.get(parent) is None:
                section[parent] = {}
            section = section[parent]
            if not isinstance(section, dict):
                raise CorpusforgeError(f"cannot set {key}: {parent} has no keys under it")
        if key in _ONE_OF and value is not None:
            for other in _ONE_OF:
                section.pop(other.removeprefix("select."), None)
        section[leaf] = _unshared(value)
    return fields


def _unshared(value: Any) -> Any:
    """Return a copy in which aliases share nothing, or one setting would change two sections.

    A plug-in's class becomes its name, and a path a string.
    """
    if isinstance(value, type) and issubclass(value, Kind):
        name = _ClassName(f"{value.__module__}:{value.__name__}")
        name.plugin = value
        return name
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    return {k: _unshared(inner) for k, inner in value.items()} if isinstance(value, dict) else value


class _ClassName(str):
    """The kind of a plug-in that was given as a class."""

    plugin: type


def _find_plugin(kind: str) -> Any:
    """Return the class that a user's recipe gives or names, as it is at this moment."""
    found = kind.plugin if isinstance(kind, _ClassName) else import_plugin(kind)
    if isinstance(found, type) and issubclass(found, Kind):
        code_digest(found, afresh=True)
    return found


def leaves(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted name and value of each key that has no keys under it."""
    for key, value in fields.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _idle_keys(
    section: Any, fields: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any, str]]:
    """Yield each of these fields that does nothing in their section, its value, and why."""
    parts, idle = dict(section), section.idle_keys() if isinstance(section, Section) else {}
    if isinstance(section, Kind):
        idle |= dict.fromkeys(
            fields.keys() - parts.keys(), f"the kind {section.kind} has no such key"
        )
    for key, value in leaves(fields):
        why = next((why for name, why in idle.items() if f"{key}.".startswith(f"{name}.")), None)
        if why and value is not None:
            yield prefix + key, value, why
    for key, inner in fields.items():
        if (
            isinstance(inner, Mapping)
            and key not in idle
            and isinstance(parts.get(key), Section | dict)
        ):
            yield from _idle_keys(parts[key], inner, f"{prefix}{key}.")


def _is_left_over(key: str, value: Any, written: Mapping[str, Any]) -> bool:
    """Return whether a recipe's file may keep a key that has no effect.

    It may if the value is the default or that of a bundled recipe for the same model, as in an
    edited copy, or if the key had an effect before the settings.
    """
    sections: list[type[Section]] = [Recipe, Train, Select, Span]
    sections += [*ROW_BUILDERS.values(), *CORRUPTIONS.values()]
    fields = (section.model_fields.get(key.rpartition(".")[2]) for section in sections)
    if any(field and field.default == value for field in fields):
        return True
    for name, text in bundled_recipes().items():
        bundled = parse_yaml(text, name)
        if bundled["model"] == written.get("model") and (key, value) in leaves(bundled):
            return True
    try:
        before = Recipe.model_validate(written, context=_find_plugin)
    except ValidationError:
        return False
    return all(key != idle for idle, _, _ in _idle_keys(before, written))


def explain(problem: Mapping[str, Any]) -> str:
    """Return one of pydantic's errors as a phrase that names the key."""
    key = ".".join(map(str, problem["loc"]))
    match problem["type"]:
        case "value_error" if isinstance(error := problem["ctx"]["error"], BadKey):
            return str(error).replace("KEY", ".".join(map(str, [*problem["loc"], error.key])), 1)
        case "missing":
            return f"{key} is missing"
        case "value_error":
            return f"{key}: {problem['ctx']['error']}" if key else str(problem["ctx"]["error"])
    return f"{key} is {problem['input']!r}, but {problem['msg'].removeprefix('Input ')}"
