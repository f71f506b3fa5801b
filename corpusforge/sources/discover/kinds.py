"""What a file in a folder is, by its name and its first bytes, and how much text it stands for."""

import re
from collections.abc import Iterable
from contextlib import suppress

from corpusforge.errors import CorpusforgeError
from corpusforge.sources.discover.listings import Files
from corpusforge.sources.discover.signatures import BINARY, TABS, FileHead, read_head
from corpusforge.sources.names import base_name, named_format, suffix_of, uncompressed
from corpusforge.sources.records.turns import DIALOGUE_FIELDS
from corpusforge.sources.settings import Input
from corpusforge.storage.listing import ListedFile

_PACKING = 4  # a compressed file counts for this many times its size
# Names that an article may have too are those of notices only in capitals.
_NOTICE = re.compile(
    r"(?i:readme([._-].*)?|(licen[cs]e|changelog|citation|contributing|copying|code.of.conduct"
    r"|data_?(sheet|card)|checksum|manifest|md5|sha\d+|requirements([_-]\w+)?|cmakelists)(\.\w+)?)"
    r"|LICEN[CS]E[._-].*|(AUTHORS|CHANGES|CONTRIBUTORS|NOTICE|SECURITY)(\.\w+)?"
)
_LIST = re.compile(
    r"(.*[_.-])?(urls?|links|files|file_?list|filenames|ids|index|labels?|classes|categories|tags"
    r"|id2label|label2id|label_?(map|names)|vocab(ulary)?|merges|stop_?words|meta(data)?|config"
    r"|info|stats|schema|manifest|lock)\.(txt|jsonl?|[ct]sv)"
)
_ASSET = re.compile(
    r"(\.(png|jpe?g|gif|webp|avif|bmp|tiff?|ico|svgz?|eps|psd|drawio|excalidraw"
    r"|wav|mp[34]|flac|ogg|opus|m4a|mov|avi|mkv|webm|[ot]tf|woff2?|eot"
    r"|[ao]|so(\.\d+)*|dll|dylib|lib|exe|py[cd]|class|jar|wasm|mo|map"
    r"|np[yz]|safetensors|pth?|ckpt|onnx|gguf)|[.-]lock(\.json|\.yaml)?)$"
)
_REMOVED = re.compile(r"(|.*/|.*_)removed/.*\.(jsonl|parquet)(\.\w+)?")
_SEVERAL_RECORDS = re.compile(r"\A\s*\[\s*\{|\}\s*\n\s*\{")
_SENTENCE = re.compile(r'\w \w+[.!?](?!\w)|[。，！？।؟]|( [^\s"]+){6}')


def is_notice(name: str) -> bool:
    """Return whether a file is named as a README, a licence or the like."""
    last = uncompressed(name.rpartition("/")[2])
    return bool(_NOTICE.fullmatch(last)) and named_format(name) in ("text", None)


def is_asset(name: str) -> bool:
    """Return whether a file is named as media, a font, weights, compiled code or a lock file."""
    return bool(_ASSET.search(base_name(name)))


def is_list(name: str, location: ListedFile, options: Input) -> bool:
    """Return whether a file is named as a list of links or labels, and has no documents."""
    if not _LIST.fullmatch(base_name(name)):
        return False
    head = read_head(location, options.encoding)
    if head.signature is not TABS and (
        suffix_of(name) == "txt" or re.match(r'[\s\[]*"', head.text)
    ):
        return not _SENTENCE.search(head.text)
    return not _names_the_field(head.text, options)


def is_json_settings(name: str, location: ListedFile, options: Input) -> bool:
    """Return whether a .json file has neither documents nor several records, as package.json."""
    if named_format(name) != "JSON":
        return False
    head = head_of(location, options)
    return head.text.lstrip().startswith("{") and not (
        _names_the_field(head.text, options) or has_records(head)
    )


def has_records(head: FileHead) -> bool:
    """Return whether a file starts as a binary table, or as several JSON records."""
    found = head.signature
    is_json = found and found.name == "json" and _SEVERAL_RECORDS.search(head.text)
    return bool(is_json or (found and found.kind == "table"))


def has_documents(name: str, location: ListedFile, options: Input) -> bool:
    """Return whether a file may hold documents. JSON and CSV also hold a program's settings."""
    if named_format(name) not in ("JSON", "CSV", "TSV"):
        return True
    text = head_of(location, options).text
    return _names_the_field(text, options) or bool(re.match(r'\s*\[\s*"', text))


def has_sentences(location: ListedFile, options: Input) -> bool:
    return bool(_SENTENCE.search(head_of(location, options).text))


def _names_the_field(text: str, options: Input) -> bool:
    """Return whether the start of a file has the needed field as a JSON key or in its header."""
    others = [*DIALOGUE_FIELDS, "query"] if options.records != "text" else []
    names = "|".join(map(re.escape, [options.text_field.split(".")[0], *others]))
    conversation = rf'"({"|".join(DIALOGUE_FIELDS)})"\s*:\s*\[\s*\{{[^}}]*"(role|from)"'
    return bool(re.search(rf'"({names})"\s*:|(?i:\A[^\n{{]*\b({names})\b)|{conversation}', text))


def removed_records(files: Files) -> set[str]:
    """Return the records that a filter threw out: in removed/, or in en_removed/ beside en/."""
    stems = {name: match[1] for name in files if (match := _REMOVED.fullmatch(name))}
    kept = [n for n in files if stems and n not in stems and named_format(n) and not is_notice(n)]
    folders = {name[: step.end()] for name in kept for step in re.finditer("^|/", name)}
    return {name for name, stem in stems.items() if re.sub("_$", "/", stem) in folders}


def head_of(location: ListedFile, options: Input) -> FileHead:
    """Return the start of a file, which counts as binary if it cannot be read."""
    with suppress(CorpusforgeError):  # it is skipped, or its reader says what is wrong
        return read_head(location, options.encoding)
    return FileHead("", None, BINARY)


def text_size(files: Files, names: Iterable[str]) -> int:
    """Return about how many bytes these files hold once they are unpacked."""

    def is_packed(name: str) -> bool:
        return uncompressed(name) != name or suffix_of(name) in ("parquet", "zip", "tgz", "txz")

    return sum(files[name].size * (_PACKING if is_packed(name) else 1) for name in names)
