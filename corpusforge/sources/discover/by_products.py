"""What Windows, `datasets` and other tools write beside their data, and is not to be read."""

import json
import posixpath
import re
from contextlib import suppress
from typing import Any

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.discover.listings import Files
from corpusforge.storage.listing import ListedFile

# `_posts/` and `_index.md` are data, so a leading underscore is not enough.
_SIDE_FILE = re.compile(
    r"(^|/)($|\.|(_temporary|_delta_log|_spark_metadata|_logs|__MACOSX)/)"
    r"|(^|/)(~\$|(?i:desktop\.ini$|(eh)?thumbs\.db$|\$recycle\.bin/|system volume information/))"
    r"|(^|/)(_SUCCESS|_(common_)?metadata|_(started|committed)_\w+"
    r"|(?i:(md5|sha\d*)[_-]?sums?|checksums)(\.(txt|json|[ct]sv))?"
    r"|dataset_infos?\.json|tokenizer\.json|cache-[0-9a-f]{16}\w*\.arrow)$"
    r"|\.(crc|md5|sha\d+)(\.txt)?$|:Zone\.Identifier$"
)
_DATATROVE_LOGS = ("executor.json", "ranks_to_run.json", "stats.json", "stats/", "logs/")
_DATATROVE_FOLDER = re.compile(r"DataFolder\(path='(.*)', fs=")


def by_products(files: Files) -> tuple[set[str], set[str], list[str]]:
    """Return hidden files and by-products, strangers in a saved dataset, and notes for the summary.

    Strangers are not read either, but they count as skipped text.
    """
    left_out, strangers, notes = set(filter(_SIDE_FILE.search, files)), set[str](), []

    def under(*prefixes: str) -> set[str]:
        return {name for name in files if name.startswith(prefixes)}

    for name in [name for name in files if name.endswith(".json") and name not in left_out]:
        last = name.rpartition("/")[2]
        folder = name.removesuffix(last)
        if last == "executor.json":
            left_out |= under(*(folder + log for log in _DATATROVE_LOGS))
            with suppress(ValueError, LookupError, TypeError, RecursionError):  # another layout
                left_out |= under(*_exclusion_folders(_load(files[name]), folder))
        elif last == "state.json" and f"{folder}dataset_info.json" in files:
            shards = _listed_in(files[name], "_data_files", "filename")
            if missing := [shard for shard in shards if folder + shard not in files]:
                raise CorpusforgeError(f"{files[name]} lists {missing[0]}, which is missing")
            left_out.add(name)
            strangers |= under(folder) - {folder + shard for shard in shards}
        elif last == "dataset_dict.json":
            splits = _listed_in(files[name], "splits")
            if len(splits) != 1 and "train" not in splits:
                raise CorpusforgeError(
                    f"{files[name]} lists the splits {', '.join(splits)}: give the folder of one"
                )
            split = "train" if "train" in splits else splits[0]
            left_out |= {name, *under(*(f"{folder}{other}/" for other in splits if other != split))}
            strangers |= under(folder) - under(f"{folder}{split}/")
            notes.append(f'split "{split}" of a DatasetDict')
    return left_out, strangers, notes


def _load(location: ListedFile) -> Any:
    with location.reading(), location.open() as stream:
        content = stream.read()
    return json.loads(content)


def _listed_in(location: ListedFile, key: str, field: str | None = None) -> list[str]:
    try:
        return [str(item[field] if field else item) for item in _load(location)[key]]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise CorpusforgeError(f"{location} is damaged: save the dataset again") from None


def _exclusion_folders(executor: Any, logs: str) -> list[str]:
    """Return the folders of the documents that datatrove's filters removed.

    They are measured from the folder `logs`, so they are found even if everything has been moved.
    """
    home = _path(executor["logging_dir"])
    steps = [step for step in executor["pipeline"] if isinstance(step, dict)]
    writers = [step["exclusion_writer"] for step in steps if step.get("exclusion_writer")]
    removed = [_path(writer["output_folder"]) for writer in writers]
    kept = [_path(step["output_folder"]) for step in steps if "output_folder" in step]
    return [
        posixpath.normpath(logs + posixpath.relpath(folder, home)) + "/"
        for folder in removed
        if not any(other.startswith(folder) for other in kept)
    ]


def _path(description: str) -> str:
    [path] = _DATATROVE_FOLDER.findall(description)
    return posixpath.join("/", path, "")
