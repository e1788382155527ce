"""The length of a WAV, FLAC or Opus file that is plainly whole. FFmpeg takes several times as long to open one."""

import re
import struct
import sys

from data_prep.container_ends import OGG_PAGE, FileView, chunks, last_ogg_page

INTEGERS, FLOATS, EXTENSIBLE = 1, 3, 0xFFFE
WAVE_SAMPLES = {(INTEGERS, 8), (INTEGERS, 16), (INTEGERS, 24), (INTEGERS, 32), (FLOATS, 32), (FLOATS, 64)}
OPUS_RATES = (8000, 12000, 16000, 24000, 48000)
# At 48 kHz, by the first five bits of a packet (RFC 6716, table 2).
OPUS_FRAME_SAMPLES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4


def header_length(file: FileView) -> tuple[int, int] | None:
    """The samples and their rate. With any doubt there is no answer, and FFmpeg is asked."""
    head = file.at(0, 26)
    if head[:4] == b"RIFF" and head[8:12] == b"WAVE":
        return _wave_length(file)
    if head[:4] == b"OggS" and file.size > 64:
        return _opus_length(file)
    return _flac_length(file, head) if head[:4] == b"fLaC" and len(head) == 26 else None


def opus_header(header: bytes) -> tuple[int, int]:
    """How many samples at 48 kHz are not played, and the rate in which manifests count, as libsndfile does."""
    pre_skip, recorded = struct.unpack_from("<HI", header, 10)
    return pre_skip, next((rate for rate in OPUS_RATES if rate >= recorded), OPUS_RATES[-1])


def _opus_length(file: FileView) -> tuple[int, int] | None:
    """The last page counts the samples, provided that the first one of sound counts only its own."""
    head, last = file.at(0, 2**14), last_ogg_page(file, file.size)
    if head[28:36] != b"OpusHead" or not last or last[1] != file.size or last[0]["serial"] != head[14:18]:
        return None
    for page in OGG_PAGE.finditer(head):
        if (granule := int.from_bytes(page["granule"], "little", signed=True)) > 0:
            lengths = head[page.end() : (start := page.end() + page["segments"][0])]
            held = (len(lengths) - lengths.count(255)) * OPUS_FRAME_SAMPLES[
                int.from_bytes(head[start : start + 1]) >> 3
            ]
            pre_skip, rate = opus_header(head[28:])
            samples = (int.from_bytes(last[0]["granule"], "little", signed=True) - pre_skip) * rate // OPUS_RATES[-1]
            return (samples, rate) if start < len(head) and granule <= held and samples > 0 else None
    return None


def _wave_length(file: FileView) -> tuple[int, int] | None:
    form = bytes(26)
    for name, start, length in chunks(file, 12, 4, "little"):
        if name == b"fmt ":
            form = file.at(start, min(length, 26)).ljust(26, b"\0")
        elif name == b"data":
            kind, channels, rate, _, width, bits, subkind = struct.unpack("<HHIIHH8xH", form)
            is_plain = (subkind if kind == EXTENSIBLE else kind, bits) in WAVE_SAMPLES and 8 * width == channels * bits
            return (length // width, rate) if is_plain and 0 < width <= length <= file.size - start else None
    return None


def _flac_length(file: FileView, head: bytes) -> tuple[int, int] | None:
    """It is whole if it ends in the frame that its header makes the last, and that frame's checksum holds."""
    block, longest_frame, packed = int.from_bytes(head[10:12]), int.from_bytes(head[15:18]), int.from_bytes(head[18:])
    rate, samples = packed >> 44, packed % 2**36
    if not (block and samples) or (last := (samples - 1) // block) > sys.maxunicode:
        return None
    tail = file.at(max(0, file.size - longest_frame), longest_frame)
    number = chr(last).encode(errors="surrogatepass")  # FLAC writes a frame's number as UTF-8 does
    starts = (sync.start() for sync in re.finditer(b"\xff\xf8", tail) if tail.startswith(number, sync.end() + 2))
    return (samples, rate) if any(_passes_crc16(tail[start:]) for start in starts) else None


def _passes_crc16(frame: bytes) -> bool:
    """Whether its bits divide by FLAC's polynomial, (x + 1)(x^15 + x + 1). A loop over its bytes would be slow."""
    rest = bits = int.from_bytes(frame)
    while rest >> 15:
        step = 1 << ((rest.bit_length() - 1) // 15).bit_length() - 1
        high = rest >> 15 * step
        rest ^= high << 15 * step ^ high << step ^ high  # x^(15 step) = x^step + 1, where step is a power of two
    return not rest and not bits.bit_count() % 2
