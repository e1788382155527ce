"""Where a container's own bytes say that it ends. FFmpeg reads half of a file without a word, and is slow on junk."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, Literal

# Recorders that write to a stream leave the size at 0, or put it near the largest that 31 or 32 bits hold.
NEAR_LIMIT = 2**16
MOST_CHUNKS = 64
MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
OGG_PAGE = re.compile(rb"OggS\0(?P<flags>[\0-\7])(?P<granule>.{8})(?P<serial>.{4}).{8}(?P<segments>.)", re.DOTALL)
LONGEST_OGG_PAGE, END_OF_STREAM = 65307, 4
ID3V1_BYTES = 128


class FileView:
    """What FFmpeg sees of a file: its first `size` bytes, and no name from which to guess."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._position, self.size = file, 0, file.seek(0, os.SEEK_END)

    def at(self, start: int, count: int) -> bytes:
        if start >= self.size:
            return b""
        self._file.seek(start)
        return self._file.read(min(count, self.size - start))

    def read(self, count: int) -> bytes:
        self._position += len(data := self.at(self._position, count))
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position


def stated_end(file: FileView) -> int:
    """Past the file's size if it was cut short, and before it if what follows is known to hold no sound."""
    head = file.at(0, 128)
    match head[:4]:
        case b"RF64" | b"BW64":
            return _wave_end(file, int.from_bytes(head[28:36], "little"))
        case b"RIFF" if head[8:12] == b"AVI ":  # a long one goes on in further chunks
            return max(file.size, _known(int.from_bytes(head[4:8], "little")))
        case b"RIFF":
            return _wave_end(file)
        case b"riff":  # Wave64
            return max(file.size, _known(int.from_bytes(head[16:24], "little")))
        case b"caff":
            ends = (start + _known(length) for name, start, length in chunks(file, 8, 8, "big") if name == b"data")
            return max(file.size, next(ends, 0))
        case b"\x1a\x45\xdf\xa3":
            return max(file.size, _matroska_end(head))
        case b"OggS":
            return _ogg_end(file)
    return file.size


def end_before_zeros(file: FileView) -> int:
    """A last packet may itself end in zeros, so some are left."""
    end, step = file.size, 2**8
    while end and (piece := file.at(start := max(0, end - step), end - start)) == bytes(len(piece)):
        end, step = start, min(4 * step, 2**18)
    return min(file.size, start + len(piece.rstrip(b"\0")) + 2**15) if end else file.size


def is_chained_ogg(file: FileView) -> bool:
    """Whether it ends in another stream than it began with, as files that were joined do."""
    first, last = OGG_PAGE.match(file.at(0, 32)), last_ogg_page(file, file.size)
    return bool(first and last and first["serial"] != last[0]["serial"])


def id3_bytes(file: FileView) -> int:
    """The size of the tag before an MP3, which may hold a picture."""
    head = file.at(0, 10)
    return sum(byte << 7 * place for place, byte in enumerate(head[:5:-1])) if head.startswith(b"ID3") else 0


def _known(length: int) -> int:
    near_limit = abs(length - 2**31) <= NEAR_LIMIT or 0 < 2**32 - length <= NEAR_LIMIT or length >= 2**62
    return 0 if near_limit else length


def chunks(file: FileView, start: int, width: int, order: Literal["little", "big"]) -> Iterator[tuple[bytes, int, int]]:
    """Each one's name, and the start and length of its content."""
    for _ in range(MOST_CHUNKS):
        if len(header := file.at(start, 4 + width)) < 4 + width:
            return
        length = int.from_bytes(header[4:], order)
        yield header[:4], start + len(header), length
        start += len(header) + length + (length % 2 if order == "little" else 0)  # RIFF pads to an even length


def _wave_end(file: FileView, long_length: int = 0) -> int:
    has_format = False
    for name, start, stated in chunks(file, 12, 4, "little"):
        has_format |= name == b"fmt "
        if name == b"data" and has_format:
            return start + length if (length := _known(long_length or stated)) else file.size
    return file.size


def _matroska_end(head: bytes) -> int:
    """A size's first set bit tells its width. A browser's recording has all bits set, for "unknown"."""
    before, _, rest = head.partition(MATROSKA_SEGMENT)
    if not rest:
        return 0
    width = 9 - rest[0].bit_length()
    unknown = 2 ** (7 * width) - 1
    length = int.from_bytes(rest[:width]) & unknown
    return 0 if length == unknown else len(before) + len(MATROSKA_SEGMENT) + width + length


def _ogg_end(file: FileView) -> int:
    """Live recorders do not mark their last page as such, but they finish it, and nothing follows it."""
    if not (last := last_ogg_page(file, end_before_zeros(file))):
        return file.size
    page, end = last
    is_last = page["flags"][0] & END_OF_STREAM or file.size - end in (0, ID3V1_BYTES)
    return end if is_last else file.size + LONGEST_OGG_PAGE


def last_ogg_page(file: FileView, before: int) -> tuple[re.Match[bytes], int] | None:
    """Its header, and where it should end."""
    start = max(0, before - 2 * LONGEST_OGG_PAGE)
    tail = file.at(start, before - start)
    found = len(tail)
    while (found := tail.rfind(b"OggS", 0, found)) >= 0:
        if page := OGG_PAGE.match(tail, found):
            lengths = tail[page.end() : page.end() + page["segments"][0]]
            return page, start + page.end() + page["segments"][0] + sum(lengths)
    return None
