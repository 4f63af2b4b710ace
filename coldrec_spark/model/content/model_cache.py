"""Where models from Hugging Face are kept when the usual cache cannot be written to.

That cache is under HOME. Spark's image gives its user no home, and YARN's default is `/home/`.
"""

from __future__ import annotations

import getpass
import os
import tempfile
from functools import cache
from pathlib import Path


@cache
def spare_cache(usual: str) -> Path | None:
    """None if `usual` will do, and else a temporary folder that only this user can write to."""
    try:
        Path(usual).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=usual).close()
    except OSError:
        folder = _own_folder()
        # The downloader has a second cache under HOME.
        os.environ.setdefault("HF_XET_CACHE", str(folder / "xet"))
        return folder
    return None


def token_choice() -> bool | None:
    """None lets the hub's client find its token. False goes without, where HOME cannot be read."""
    from huggingface_hub import get_token

    try:
        get_token()
    except OSError:
        return False
    return None


def _own_folder() -> Path:
    """The workers of one machine share it, unless somebody else has taken its name."""
    if os.name != "posix":
        return Path(tempfile.gettempdir(), f"coldrec-models-{getpass.getuser()}")
    folder = Path(tempfile.gettempdir(), f"coldrec-models-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid == os.getuid() and not found.st_mode & 0o022:
        return folder
    return Path(tempfile.mkdtemp(prefix="coldrec-models-"))
