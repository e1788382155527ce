"""Recordings in any container, with the timestamps that a test asks for."""

import av
import numpy as np


def sweep(rate, seconds=6):
    """No two stretches of it are alike."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * (200 * time + 50 * time**2))).astype(np.float32)


def write_media(path, codec, *tracks, rate=16000, format=None, default=None, video_seconds=0, options=None):
    """A track is a list of its pieces: each one's time in seconds, and its samples."""
    with av.open(path, "w", format, options) as container:
        streams = [container.add_stream(codec, rate, layout="mono") for _ in tracks]
        for number, stream in enumerate(streams):
            stream.cctx.bit_rate = 64000
            if default is not None:
                stream.disposition = av.stream.Disposition(int(number == default))
        packets = []
        if video_seconds:
            video = container.add_stream("mpeg4", 2, width=16, height=16)
            for number in range(2 * video_seconds):
                (picture := av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))).pts = number
                packets += video.encode(picture)
            packets += video.encode()
        for stream, pieces in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(np.concatenate([wave for _, wave in pieces])[None], "fltp", "mono")
            frame.rate, frame.pts = rate, 0
            starts = np.cumsum([0, *(len(wave) / rate for _, wave in pieces)])
            for packet in [*stream.encode(frame), *stream.encode()]:
                piece = int(np.searchsorted(starts[1:-1], float(packet.pts * packet.time_base), "right"))
                packet.pts = packet.dts = packet.pts + round((pieces[piece][0] - starts[piece]) / packet.time_base)
                packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path
