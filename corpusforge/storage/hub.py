"""A model's files on the Hugging Face Hub, as a folder on this machine."""

from functools import partialmethod
from pathlib import Path


def download(name: str, *patterns: str) -> Path:
    """Return the cache's folder for this model, with the files that match the patterns.

    If the first is cached already, the others come from its revision. So a rerun gives the same
    files, and needs no network.
    """
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from huggingface_hub.utils.tqdm import tqdm

    class Silent(tqdm):
        __init__ = partialmethod(tqdm.__init__, disable=True)

    cached = try_to_load_from_cache(name, patterns[0])
    revision = Path(cached).parent.name if isinstance(cached, str) else None
    wanted = list(patterns)
    return Path(
        snapshot_download(name, revision=revision, allow_patterns=wanted, tqdm_class=Silent)
    )
