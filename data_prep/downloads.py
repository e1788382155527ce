"""Downloads that go on where they broke off."""

import hashlib
import io
import shutil
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from data_prep.files import atomically

RANGE_BYTES = 8 * 2**20


@contextmanager
def resumable_folder(folder: Path) -> Iterator[Path | None]:
    """A place to fill, which outlives a failure and takes the name `folder` at the end. None if that is done."""
    unfinished = folder.with_name(f".{folder.name}.unfinished")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if folder.exists():
            yield None
        else:
            unfinished.mkdir(exist_ok=True)
            yield unfinished
            unfinished.rename(folder)


class KeptRanges(io.RawIOBase):
    """A remote file whose bytes are kept on disk as they are read, so that the same reads fetch nothing again."""

    def __init__(self, remote: BinaryIO, url: str, folder: Path) -> None:
        self.remote, self.folder = remote, folder / hashlib.sha256(url.encode()).hexdigest()[:16]
        self.size, self.position = remote.seek(0, io.SEEK_END), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}[whence]
        return self.position

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer).cast("B")
        wanted = max(0, min(len(view), self.size - self.position))
        for done in range(0, wanted, RANGE_BYTES):
            length = min(RANGE_BYTES, wanted - done)
            view[done : done + length] = self._range(self.position + done, length)
        self.position += wanted
        return wanted

    def _range(self, start: int, length: int) -> bytes:
        kept = self.folder / f"{start}+{length}"
        if kept.exists():
            return kept.read_bytes()
        self.remote.seek(start)
        if len(content := self.remote.read(length)) != length:
            raise ConnectionError(f"{len(content)} bytes came for {length}")
        with atomically(kept) as partial:
            partial.write_bytes(content)
        return content

    def discard(self) -> None:
        """Delete what is kept, once it has been put to use."""
        shutil.rmtree(self.folder, ignore_errors=True)
