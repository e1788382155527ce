"""Unpack tar archives into the workspace, within limits."""

import tarfile
import zlib
from pathlib import Path

from data_prep.errors import InputError
from data_prep.reading import Reading, stamps

ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")
MAX_BYTES = 200 * 1024**3
MAX_ENTRIES = 5_000_000


def unpack(archive: Path, reading: Reading) -> Path:
    return reading.made_once(archive.name.split(".")[0], stamps([archive]), lambda folder: _extract(archive, folder))


def _extract(archive: Path, folder: Path) -> None:
    too_large = InputError(
        f"{archive} holds more than the limit of {MAX_BYTES // 1024**3} GB or {MAX_ENTRIES:,} files. "
        "Unpack it yourself, and pass the folder."
    )
    if archive.stat().st_size > MAX_BYTES:
        raise too_large
    size = 0
    try:
        with tarfile.open(archive) as tar:
            for count, entry in enumerate(tar, 1):
                size += entry.size
                if size > MAX_BYTES or count > MAX_ENTRIES:
                    raise too_large
                tar.extract(entry, folder, filter="data")
    except tarfile.FilterError as error:
        raise InputError(f"{archive} is not safe to unpack: {error}.") from error
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(f"{archive} is damaged or incomplete ({error}). Download it again.") from error
