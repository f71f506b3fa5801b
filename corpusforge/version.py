"""The release. A manifest records it, since another one may give other shards."""

__version__ = "0.3.0"
