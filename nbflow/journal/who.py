"""Whose name goes into the journal."""

import getpass
import os


def user() -> str:
    try:
        return os.environ.get("JUPYTERHUB_USER") or getpass.getuser()
    except (KeyError, OSError):  # containers often run under a uid that has no name
        return f"uid {os.getuid()}"
