"""Keeps the layout of the server's disk out of what it says."""

import re

# A folder's name may have a few spaces in it, but does not begin or end with one.
_NAME = r"""[^\s/\\"':,]+"""
_FOLDERS = re.compile(rf"(?<![\w:/.\]-])(?:[A-Za-z]:\\+|/)(?:{_NAME}(?: {_NAME}){{0,2}}[/\\]+)+")


def pathless(message: str) -> str:
    """Of each absolute path, only the last name stays."""
    return _FOLDERS.sub("…/", message)
