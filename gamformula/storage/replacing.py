"""Replace a file atomically, and keep who may read it."""

import os
import shutil
import stat
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path


def replace_file(path: str | os.PathLike[str], content: bytes) -> None:
    """Write atomically: until the new file is complete and on disk, any old one stays in place.

    At no moment can the new file be read by anyone who could not read the old.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
        Path(path).write_bytes(content)
        return
    target = Path(os.path.realpath(path))
    replacing = os.path.lexists(target)
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")
    opener = partial(os.open, mode=0o600 if replacing else 0o666)
    try:
        with open(draft, "xb", opener=opener) as file:
            if replacing:
                _copy_access(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(old: Path, new: Path) -> None:
    """Give a new file the owner, group and permissions of an old one, or else narrower ones."""
    wanted = old.stat()
    if os.name == "posix":
        with suppress(OSError):  # only a member may choose the group, and only root the owner
            os.chown(new, -1, wanted.st_gid)
            os.chown(new, wanted.st_uid, -1)
    with suppress(OSError):  # some file systems have no permissions; on any other, the file stays private
        if new.stat().st_gid == wanted.st_gid:
            shutil.copystat(old, new)  # with any access control list
        else:
            owner_rights = wanted.st_mode & stat.S_IRWXU
            common_rights = wanted.st_mode & (wanted.st_mode >> 3) & stat.S_IRWXO
            new.chmod(owner_rights | common_rights << 3 | common_rights)
