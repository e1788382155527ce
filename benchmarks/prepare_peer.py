"""The checks of `manyvoices prepare`, done with lhotse: `python -m benchmarks.prepare_peer FOLDER OUTPUT JOBS`."""

import csv
import os
import sys
import zlib
from pathlib import Path

from lhotse import RecordingSet, SupervisionSegment, SupervisionSet, validate_recordings_and_supervisions


def fingerprint(path: str) -> tuple[int, int]:
    """lhotse has no check for repeated audio, so it gets our quick one."""
    with open(path, "rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(size // 2)
        return size, zlib.crc32(file.read(4096))


def main(folder: Path, output: Path, jobs: int, read_data: bool) -> None:
    """Only with `read_data` does lhotse open the audio's end, and so find a file that is cut short."""
    with (folder / "metadata.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    recordings = RecordingSet.from_dir(folder, "*.flac", num_jobs=jobs).to_eager()
    duration = {recording.id: recording.duration for recording in recordings}
    supervisions = SupervisionSet.from_segments(
        SupervisionSegment(id, id, 0, duration[id], text=row["transcription"], speaker=row["speaker"])
        for id, row in ((Path(row["file_name"]).stem, row) for row in rows)
    )
    validate_recordings_and_supervisions(recordings, supervisions, read_data=read_data)
    assert all(0 < len(segment.text) < 20 + 40 * segment.duration for segment in supervisions)
    assert len({fingerprint(recording.sources[0].source) for recording in recordings}) == len(rows)
    output.mkdir()
    recordings.to_file(output / "recordings.jsonl")
    supervisions.to_file(output / "supervisions.jsonl")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), "--read_data" in sys.argv)
