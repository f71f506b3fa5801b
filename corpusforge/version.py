"""The release. A manifest records it, since another one may give other shards."""

__version__ = "0.2.1"
