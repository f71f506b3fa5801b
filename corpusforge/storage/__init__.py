"""Files on a disk or at a URL: finding, reading, caching, locking and publishing them.

Nothing here knows the format of a built folder, and no message shows a URL's credentials.
"""
