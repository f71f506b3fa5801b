"""Turning the bytes of a user's file into text."""

import json


def encoding_of(data: bytes, default: str = "utf-8") -> str:
    """Return the encoding that the data's byte-order mark declares, or else the default.

    Notepad, PowerShell and Excel write UTF-16 with such a mark.
    """
    found = json.detect_encoding(data)
    return found.removesuffix("-sig") if found in ("utf-8-sig", "utf-16", "utf-32") else default


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Return a file's text, without its byte-order mark and with LF ending each line."""
    text = data.decode(encoding_of(data), errors).removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n")
