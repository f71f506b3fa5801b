"""Paths and URLs as users give them, and a URL's file system. Its secrets are never shown."""

import os
import re
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any, cast

from corpusforge.errors import CorpusforgeError
from corpusforge.storage import retry

URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
OBJECT_STORES = ("s3://", "gs://", "gcs://", "abfs://", "abfss://")  # these can be written to
# A password may hold a slash, so only a number after the colon is taken for a port.
# In Azure's URLs, a name before the host is the container.
_USER = re.compile(r"(?<=://)(?![\w-]+@\w+\.dfs\.core\.)(?:[^/\s]*|[^/\s:]*:(?!:|\d+/)[^\s?]*)@")
_QUERY = re.compile(r"\?[^?/=\s]*=\S*")  # any other question mark is a glob's
_WEB_QUERY = re.compile(r"(https?://[^?#\s]*)[?#]\S*")
_ATTEMPTS = 3  # by the S3 client itself, so that one refused request does not undo an upload
_GOOGLE_SECONDS = 5  # for which that client retries; by default it is silent for 15 minutes


def local_path(name: str | os.PathLike[str]) -> Path:
    """Read ~ as the home folder. `Path.expanduser` would raise for a file named ~draft.txt."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def has_ranges(url: str) -> bool:
    """Return whether any part of a file is cheap to read. On the web or in an archive it is not."""
    return not (is_web(url) or "::" in url)


def redact(text: str) -> str:
    """Take the user, the password and the query out of each URL."""
    return _QUERY.sub("", _WEB_QUERY.sub(r"\1", _USER.sub("", text)))


def has_fsspec_package(url: str) -> bool:
    """Return whether gcsfs or adlfs is installed and can take this URL of an object store."""
    package = "adlfs" if url.startswith("abfs") else "gcsfs"
    return not url.startswith("s3://") and redact(url) == url and bool(find_spec(package))


def file_system(url: str) -> tuple[Any, str]:
    """Return an fsspec file system, and the path that `url` has in it."""
    from fsspec.core import url_to_fs

    if url.startswith("s3://"):
        client, path = object_store(url)
        return _listing_whole()(client, skip_instance_cache=True), path
    options = {}
    if is_web(url) and find_spec("aiohttp"):  # or fsspec says what to install
        from aiohttp import ClientTimeout

        silence = retry.SILENCE_SECONDS  # by default, a whole download may take five minutes
        options["client_kwargs"] = {"timeout": ClientTimeout(None, None, silence, silence)}
    files, path = url_to_fs(url, **options)
    return files, path


def open_url(label: str, url: str, path: str) -> IO[bytes]:
    """Open a path of the URL's file system, without a buffer. Failed reads are tried again."""
    files, is_stream = file_system(url)[0], is_web(url)
    options = {"block_size": 0} if is_stream else {"cache_type": "none"}
    # This holds on to `files`, since an archive closes along with its file system.
    connect = partial(files.open, path, "rb", **options)
    return cast(IO[bytes], retry.RetryingFile(label, connect, not is_stream))


@cache
def _listing_whole() -> Any:
    from fsspec.implementations.arrow import ArrowFSWrapper

    class ListingWhole(ArrowFSWrapper):  # type: ignore[misc]
        def ls(self, path: str, detail: bool = False, **options: Any) -> Any:
            """List a folder, or raise. fsspec's walk would skip it after an OSError."""
            url = f"s3://{path}"
            try:
                return retry.with_retries(url, partial(super().ls, path, detail, **options))
            except FileNotFoundError:
                raise
            except OSError as error:
                raise read_error(url, url, error) from None

    return ListingWhole


def object_store(url: str) -> tuple[Any, str]:
    """Return pyarrow's own client, which needs no further package, and the URL's path in it."""
    if url.startswith(("gs://", "gcs://")) and "retry_limit_seconds=" not in url:
        url += f"{'&' if '?' in url else '?'}retry_limit_seconds={_GOOGLE_SECONDS}"
    if not url.startswith("s3://"):
        return _connect(url, os.getpid())
    path = redact(url).removeprefix("s3://")  # as it is written, since it may be a glob
    user, query = (match[0] if (match := part.search(url)) else "" for part in (_USER, _QUERY))
    return _connect(f"s3://{user}{path.partition('/')[0]}{query}", os.getpid())[0], path


@lru_cache(maxsize=16)
def _connect(url: str, process: int) -> tuple[Any, str]:
    """Make a client for one process. Forks that shared one would read each other's answers."""
    from pyarrow.fs import AwsStandardS3RetryStrategy, FileSystem, S3FileSystem

    try:
        files, path = FileSystem.from_uri(url)
    except (ValueError, NotImplementedError):  # their messages repeat the whole URL
        raise CorpusforgeError(
            f"pyarrow does not understand the URL {redact(url)}: check its options, and "
            "percent-encode any credentials in it"
        ) from None
    if isinstance(files, S3FileSystem):  # a URL cannot carry all of these
        [options] = files.__reduce__()[1]
        options["retry_strategy"] = AwsStandardS3RetryStrategy(_ATTEMPTS)
        for limit in "connect_timeout", "request_timeout":  # both are for silence
            options[limit] = max(options[limit], retry.SILENCE_SECONDS)
        if "allow_delayed_open" in options:  # a small file then takes one request, not three
            options["allow_delayed_open"] = True
        files = S3FileSystem(**options)
    return files, path


def read_error(label: str, url: str | None, cause: BaseException) -> CorpusforgeError:
    """Return a library's complaint as an error of one line, without the secrets of `url`."""
    reason = " ".join(str(cause).split())
    if url and redact(url) != url and not isinstance(cause, ImportError):
        # The message may quote the secrets, in any encoding.
        reason = f"{type(cause).__name__}; check the URL, its credentials and the file"
    elif url:
        reason = f"{type(cause).__name__}: {redact(reason)}"
    return CorpusforgeError(f"cannot read {label}: {reason}")
