"""An exclusive lock on a directory, which the operating system releases if its holder dies."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK_FILE_NAME = ".writing.lock"

if sys.platform == "win32":
    _POLL_INTERVAL_SECONDS = 0.1

    @contextmanager
    def lock_directory(directory: Path) -> Iterator[None]:
        """Block until no other run writes to `directory`."""
        # O_TEMPORARY deletes the file when its descriptor is closed.
        flags = os.O_CREAT | os.O_EXCL | os.O_TEMPORARY
        while True:
            try:
                descriptor = os.open(directory / LOCK_FILE_NAME, flags)
                break
            except FileExistsError:
                time.sleep(_POLL_INTERVAL_SECONDS)
        try:
            yield
        finally:
            os.close(descriptor)

else:
    import fcntl

    @contextmanager
    def lock_directory(directory: Path) -> Iterator[None]:
        """Block until no other run writes to `directory`."""
        path = directory / LOCK_FILE_NAME
        while True:
            # A lock file of another user may be read-only, which only NFS refuses to lock.
            is_read_only = not os.access(path, os.W_OK) and path.exists()
            flags = os.O_CREAT | (os.O_RDONLY if is_read_only else os.O_RDWR)
            descriptor = os.open(path, flags, 0o666)
            try:
                _acquire_lock(descriptor)
                # The previous holder unlinks the file, so the lock may be on an orphaned inode.
                if _is_linked(descriptor, path):
                    try:
                        yield
                    finally:
                        with suppress(OSError):
                            path.unlink()
                    return
            finally:
                os.close(descriptor)

    def _acquire_lock(descriptor: int) -> None:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError as error:
            # A network file system without locks must remain writable.
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
                raise

    def _is_linked(descriptor: int, path: Path) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), path.stat())
        except FileNotFoundError:
            return False
