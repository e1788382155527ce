"""The sound of any audio or video file, on the timeline that a player shows. FFmpeg tells a file by its content."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, lru_cache
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.stream import Discard, Disposition

from data_prep.container_ends import FileView, end_before_zeros, id3_bytes, is_chained_ogg, stated_end
from data_prep.header_lengths import opus_header
from data_prep.reading import stamp
from data_prep.sample_blocks import joined_blocks

# FFmpeg's names for containers whose header gives their exact length. The others are decoded to be measured.
OF_STATED_LENGTH = ("wav", "w64", "aiff", "au", "nistsphere", "flac", "wv", "ape", "tta", "ogg", "mov", "mp3")
# Broadcast and camcorder streams. Their clock may start again where two were joined.
OF_RESTARTING_CLOCK = ("mpegts", "mpeg")
OTHER_CONTAINERS = (
    *("matroska", "avi", "asf", "flv", "mxf", "dv", "rm", "aac", "loas", "ac3", "eac3", "dts", "amr", "dss", "oma"),
    *("caf", "voc", "sox", "ircam", "nsp", "shn", "qcp", "act", "mpc", "mpc8", "dsf", "tak"),
)
CHECKED_BY_SIZE = ("wav", "ogg")
OPTIONS = {
    # Only containers that hold their own sound, so that a playlist cannot make FFmpeg open other files or addresses.
    "format_whitelist": ",".join(OF_STATED_LENGTH + OF_RESTARTING_CLOCK + OTHER_CONTAINERS),
    "protocol_whitelist": "none",
    "max_probe_packets": "1",  # or each WAV is searched for 4 ms for compressed audio in disguise
}
# A codec needs some frames to settle after a seek.
RUN_UP_SECONDS = 0.5
# Timestamps are rounded, and wander. As in FFmpeg's own tools, less than this is neither a gap nor an overlap.
JITTER_SECONDS = 0.1
# A longer step back, or forward in a stream whose clock restarts, is a new clock.
LONGEST_OVERLAP_SECONDS, LONGEST_BROADCAST_GAP_SECONDS = 0.5, 10
MP3_PADDING_SECONDS = 0.4
OGG_PAGE_PACKETS, LONGEST_PACKET_SECONDS = 255, 0.6
SPARE_BYTES = 8  # some writers count a chunk's header in its size
# A capture may start within a packet, and joined MP3s have a tag between them. More than that is damage.
MOST_BAD_PACKETS = 8
UNREADABLE, TRUNCATED, EMPTY, NO_TRACK = "unreadable audio", "truncated audio", "empty audio", "no audio track"


class TrackError(Exception):
    """Its message is one of the reasons above, or "missing audio"."""


@contextmanager
def open_track(source: str | Path | BinaryIO) -> Iterator[Track]:
    try:
        with ExitStack() as stack:
            if isinstance(source, str | Path):
                if not os.path.isfile(source):
                    raise TrackError("missing audio")
                yield Track(stack.enter_context(open(source, "rb", buffering=0)), stack, os.fspath(source))
            else:
                yield Track(source, stack)
    except (av.FFmpegError, OSError) as error:
        raise TrackError(UNREADABLE) from error


class Track:
    """Sample 0 is where a player shows 0:00, and where it would play nothing there is silence."""

    def __init__(self, file: BinaryIO, stack: ExitStack, path: str | None = None) -> None:
        self._file, self._stack, self._path = FileView(file), stack, path
        if not self._file.size:
            raise TrackError(EMPTY)
        if (end := stated_end(self._file)) > self._file.size + SPARE_BYTES:
            raise TrackError(TRUNCATED)
        self._file.size = min(end, self._file.size)
        self._open()
        stream, codec = self._stream, self._stream.cctx
        # FFmpeg takes a big-endian WAV's bytes in the wrong order, and would give noise.
        if not codec or not codec.rate or not codec.format or self._file.at(0, 4) == b"RIFX":
            raise TrackError(UNREADABLE)
        self.format: str = stream.container.format.name.partition(",")[0]
        self.is_lossless = bool(codec.codec.lossless and not codec.codec.lossy)
        self.decoded_rate: int = codec.rate
        self._form = codec.format.name, codec.layout.name, codec.rate
        self._unplayed = 0
        """Samples that the stated duration counts, before the first one."""
        self.rate: int = codec.rate
        """The one in which positions are counted."""
        if self.format == "ogg" and codec.name == "opus":
            pre_skip, self.rate = opus_header(codec.extradata)  # it is decoded at 48 kHz, whatever its header says
            self._unplayed = pre_skip + max(0, stream.start_time or 0)
        if "pcm" not in codec.name and self.format not in ("wav", "mov"):  # where zeros cannot be silence
            self._file.size = end_before_zeros(self._file)
        self._tick = float(stream.time_base)
        first = (stream.start_time or 0) * self._tick
        late = first - (stream.container.start_time or 0) / av.time_base
        self._lead_in = late if late > JITTER_SECONDS else 0.0
        self._origin = first - self._lead_in
        self._first_block = None
        if self.format == "wav" and codec.name.startswith("adpcm"):
            self._first_block, self._is_at_start = next(self._packets()), False

    def _open(self) -> None:
        self._file.seek(0)
        container = self._stack.enter_context(av.open(self._file, "r", options=OPTIONS))
        if not (tracks := container.streams.audio):
            raise TrackError(NO_TRACK)
        self._stream: Any = max(tracks, key=lambda track: (bool(track.cctx), Disposition.default in track.disposition))
        self._is_at_start = True
        for other in container.streams:
            if other is not self._stream:
                other.discard = Discard.all

    @property
    def has_video(self) -> bool:
        return any(Disposition.attached_pic not in video.disposition for video in self._stream.container.streams.video)

    def measure(self) -> int:
        """The number of samples, after a check that the last ones are there."""
        if (length := self._stated_length) is None:
            length = max((position + frame.samples for position, frame in self._frames(0)), default=0)
        elif self.format not in CHECKED_BY_SIZE:
            for _ in self._frames(max(0, length - self._samples(JITTER_SECONDS)), length, run_up=0.0):
                pass
        if not (samples := length * self.rate // self.decoded_rate):
            raise TrackError(EMPTY)
        return samples

    @cached_property
    def _stated_length(self) -> int | None:
        stream, container = self._stream, self._stream.container
        if self._is_pieced_ogg or not stream.duration:
            return None
        if self.format not in OF_STATED_LENGTH or container.duration_estimation_method == "bitrate":
            return None
        seconds = stream.duration * self._tick
        if self.format == "mp3":  # where several were joined, the header is the first one's alone
            held = 8 * (self._file.size - id3_bytes(self._file)) / (stream.cctx.bit_rate or 1)
            if held > seconds + MP3_PADDING_SECONDS:
                return None
        return self._samples(self._lead_in + seconds) - self._unplayed

    @cached_property
    def _is_pieced_ogg(self) -> bool:
        """Joined from several, or cut from a broadcast so that FFmpeg's times leap after the first page."""
        if self.format != "ogg":
            return False
        if is_chained_ogg(self._file):
            return True
        if self._stream.cctx.name == "opus":
            return False
        self._is_at_start = False
        return any(step > LONGEST_PACKET_SECONDS for step in islice(self.steps(), OGG_PAGE_PACKETS))

    def _samples(self, seconds: float) -> int:
        return round(seconds * self.decoded_rate)

    def blocks(self, start: int, stop: int | None) -> Iterator[np.ndarray]:
        """[channel, sample] at `decoded_rate`, some seconds at a time."""
        scale = self.decoded_rate // self.rate
        start, end = start * scale, None if stop is None else stop * scale
        if self.is_lossless and (stated := self._stated_length):
            end = stated if end is None else min(end, stated)
        for position, block in joined_blocks(self._frames(start, end), start):
            if end is not None and position >= end:
                return
            if block.size:
                yield block[:, : None if end is None else end - position]

    def _frames(self, start: int, stop: int | None = None, run_up: float = RUN_UP_SECONDS) -> Iterator[tuple[int, Any]]:
        """Decoded frames with their positions, from `start` or a little before it."""
        stated, rate = self._stated_length, self.decoded_rate
        position, frames = self._seek(start, 0.0 if self.is_lossless else run_up)
        origin, tick, jitter = self._origin, self._tick, self._samples(JITTER_SECONDS)
        for frame in frames:
            step = 0 if frame.pts is None else round((frame.pts * tick - origin) * rate) - position
            if abs(step) > jitter:
                if self.format == "flac":  # which has no gaps but those that damage leaves
                    raise TrackError(UNREADABLE)
                if self._is_pieced_ogg or _is_new_clock(step / rate, self.format):
                    origin += step / rate
                else:
                    position += step
            yield position, frame
            position += frame.samples
            if stop is not None and position >= stop:
                return
        if stated and self.format not in CHECKED_BY_SIZE and position <= max(0, stated - jitter):
            raise TrackError(TRUNCATED)

    def _seek(self, start: int, run_up: float) -> tuple[int, Iterator[Any]]:
        """The frames from a position that is not past `start`. A seek can overshoot, and is then made again."""
        while (seconds := start / self.decoded_rate - run_up) > self._lead_in + RUN_UP_SECONDS and self._can_seek():
            self._start_afresh()
            with suppress(av.FFmpegError):
                self._stream.container.seek(int((self._origin + seconds) / self._tick), stream=self._stream)
                if (first := next(frames := self._decoded(), None)) and first.pts is not None:
                    position = self._samples(first.pts * self._tick - self._origin)
                    if position <= start - self._samples(min(run_up, RUN_UP_SECONDS) / 2):
                        return position, chain([first], frames)
            run_up = 4 * run_up + RUN_UP_SECONDS
        self._start_afresh()
        return self._samples(self._lead_in), self._decoded()

    def _start_afresh(self) -> None:
        """A container that has been read can give wrong times after a seek."""
        if not self._is_at_start:
            self._open()
        self._is_at_start = False

    def _can_seek(self) -> bool:
        if self.format in OF_RESTARTING_CLOCK:
            return bool(self._path and _keeps_one_clock(self._path, stamp(self._path)))
        # In FLAC within Ogg, FFmpeg's times after a seek can be a page out.
        return not (self._is_pieced_ogg or (self.format, self._stream.cctx.name) == ("ogg", "flac"))

    def _decoded(self) -> Iterator[Any]:
        """All in the form that the track began with, though a file that was joined may change its own."""
        form, bad, converters = self._form, 0, dict[Any, av.AudioResampler]()
        for packet in self._packets():
            try:
                frames = packet.decode()
            except av.FFmpegError:
                bad += 1
                continue
            for frame in frames:
                if bad > (0 if self.is_lossless else MOST_BAD_PACKETS):
                    raise TrackError(UNREADABLE)
                if (own := (frame.format.name, frame.layout.name, frame.rate)) == form:
                    yield frame
                else:
                    if own not in converters:
                        converters[own] = av.AudioResampler(*form)
                    for converted in converters[own].resample(frame):
                        converted.time_base, converted.pts = self._stream.time_base, None
                        yield converted

    def _packets(self) -> Iterator[Any]:
        while True:
            with suppress(BlockingIOError):  # FFmpeg's "try again", after junk between packets
                packets = self._stream.container.demux(self._stream)
                yield from map(self._placed_by_bytes, packets) if self._first_block else packets
                return

    def _placed_by_bytes(self, packet: Any) -> Any:
        """After a seek in an ADPCM WAV, FFmpeg reckons the time from a rounded byte rate, and drifts."""
        if packet.size and (first := self._first_block):
            packet.pts = (packet.pos - first.pos) * first.duration // first.size
        return packet

    def steps(self) -> Iterator[float]:
        """Seconds from each packet to the next."""
        times = (packet.pts for packet in self._packets() if packet.pts is not None)
        return ((after - before) * self._tick for before, after in pairwise(times))


def _is_new_clock(step: float, format: str) -> bool:
    return step < -LONGEST_OVERLAP_SECONDS or (format in OF_RESTARTING_CLOCK and step > LONGEST_BROADCAST_GAP_SECONDS)


@lru_cache(4096)
def _keeps_one_clock(path: str, version: object) -> bool:
    with open_track(path) as track:
        return not any(_is_new_clock(step, track.format) for step in track.steps())
