"""Where transcripts go: the terminal, one file, or a folder with a file for each recording. What is there is kept."""

import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from tqdm import tqdm

from data_prep.clips import Clip
from data_prep.counting import counted
from data_prep.errors import InputError, refuse
from data_prep.files import atomically, fitted_name, printable
from speechbrain_ext.inference.outputs import FORMATS, Format, Row, format_of, write_rows, write_transcripts
from speechbrain_ext.inference.phrases import one_line
from speechbrain_ext.inference.receipts import Receipt, checksum, job_keys
from speechbrain_ext.text.transcript import Transcript

# A file for many recordings is saved this often, so that a crash loses little, or less often if saving is slow.
SAVE_EVERY_SECONDS, WORK_PER_SAVE = 20, 50


class Destination:
    def __init__(
        self,
        typed: str | None,
        format: str | None,
        clips: Sequence[Clip],
        inputs: Sequence[Path],
        model_key: Callable[[], str],
    ) -> None:
        """It refuses now what would fail after the work. `model_key` stands for the model and its options."""
        self.output = output = Path(typed).expanduser() if typed else None
        is_folder = bool(output and (output.is_dir() or not output.suffix or str(typed).endswith(("/", os.sep))))
        named = format_of(output).suffix.lower()[1:] if output and not is_folder and not format else None
        self.format = format or named or "txt"
        chosen = FORMATS[self.format]
        self.needs_words = chosen.needs_words
        if not is_folder and len(clips) > 1 and not chosen.holds_many:
            raise InputError(f"That format holds one recording. Pass --output FOLDER --format {self.format}.")
        self.pending, self._files = list(clips), list[_OutputFile]()
        if not output:
            return
        plan = _files_in(output, chosen, clips) if is_folder else {output: clips}
        key_of, read = job_keys(model_key(), self.format), {path.expanduser().resolve() for path in inputs}
        read |= {wav.resolve() for wav in {clip.wav for clip in clips}}
        self._files = [_OutputFile(path, chosen, own, key_of) for path, own in plan.items()]
        taken = [str(file.path) for file in self._files if file.is_precious or file.path.resolve() in read]
        refuse("Pass another --output, or remove these files, which it would replace:", taken)
        (output if is_folder else output.parent).mkdir(parents=True, exist_ok=True)
        self.pending = [clip for file in self._files for clip in file.pending]
        if done := len(clips) - len(self.pending):
            _say(f"Already done, and kept as {'it is' if done == 1 else 'they are'}: {counted(done, 'recording')}.")

    def write(self, results: Iterable[tuple[Clip, Transcript]]) -> None:
        """Those of `pending`. Whatever stops them, the finished ones are saved."""
        if not self.output:
            return write_transcripts(
                ((clip.id, clip.wav, transcript) for clip, transcript in results), None, self.format
            )
        files, done = {id(clip): file for file in self._files for clip in file.pending}, 0
        try:
            for clip, transcript in results:
                files[id(clip)].add(clip, transcript)
                done += 1
        except BaseException:
            for file in self._files:
                if file.has_news:
                    file.save()
            if done:
                _say(f"Saved {counted(done, 'recording')} in {self.output}. The same command does the rest.")
            raise
        for file in self._files:
            if file.has_news or file.has_strays:
                file.save()
        return None


def _files_in(folder: Path, format: Format, clips: Sequence[Clip]) -> dict[Path, Sequence[Clip]]:
    names = [fitted_name(re.sub(r'[\\/:*?"<>|\0-\x1f]|^\.', "_", clip.id) or "_", format.suffix) for clip in clips]
    counts = Counter(map(str.casefold, names))
    refuse("Several recordings would get the same file. Rename:", [name for name in counts if counts[name] > 1])
    return {folder / name: [clip] for name, clip in zip(names, clips, strict=True)}


class _OutputFile:
    """A recording is finished if the file has it, corrected or not, and its receipt has the same key for it."""

    def __init__(self, path: Path, format: Format, clips: Sequence[Clip], key_of: Callable[[Clip], str]) -> None:
        self.path, self._format, self._clips = path, format, clips
        content = checksum(path) if path.is_file() else None
        receipt = Receipt.of(path, content) if content else Receipt()
        is_untouched = receipt.checksum == content
        # Keys are taken before the work, so that a recording which changes meanwhile is done again.
        self._keys = {id(clip): key_of(clip) for clip in clips}
        names = Counter(map(_row_name, clips))
        same = [c for c in clips if names[name := _row_name(c)] == 1 and receipt.keys.get(name) == self._keys[id(c)]]
        self._rows: dict[int, Row] = {}
        if len(same) == len(clips) == len(receipt.keys) and (is_untouched or len(clips) == 1):
            self.pending = []
        else:
            found = self._rows_on_disk(receipt) if same else {}
            self._rows = {id(clip): found[_row_name(clip)] for clip in same if _row_name(clip) in found}
            self.pending = [clip for clip in clips if id(clip) not in self._rows]
        self.has_news = False
        self.has_strays = bool(self._rows) and len(self._rows) < len(receipt.keys)
        # Annotations beside a recording are often made by hand, and `prepare` would read ours in their place.
        self.is_precious = bool(self.pending and content and not is_untouched and not format.holds_many)
        # What the file may hold and need no backup, since all of it is carried over.
        self._carried = receipt.checksum if is_untouched and len(self._rows) == len(receipt.keys) else None
        self._next_save = time.monotonic() + SAVE_EVERY_SECONDS

    def _rows_on_disk(self, receipt: Receipt) -> dict[str, Row]:
        if self._format.parse:
            with suppress(InputError, ValueError):  # it is done again, and kept as a backup
                return {one_line(row["ID"]): row for row in self._format.parse(self.path, list(receipt.keys))}
        return {}

    def add(self, clip: Clip, transcript: Transcript) -> None:
        self._rows[id(clip)] = self._format.row((clip.id, clip.wav, transcript), self.path.parent)
        self.has_news = True
        if (is_complete := len(self._rows) == len(self._clips)) or time.monotonic() > self._next_save:
            self.save()
        if is_complete:
            self._rows.clear()

    def save(self) -> None:
        """A file that is there may hold someone's corrections, so it is kept under another name."""
        started, done = time.monotonic(), [clip for clip in self._clips if id(clip) in self._rows]
        with atomically(self.path) as partial:
            write_rows((self._rows[id(clip)] for clip in done), partial, self._format)
            written = checksum(partial)
            if self.path.is_file() and checksum(self.path) not in (written, self._carried):
                backups = (self.path.with_name(fitted_name(self.path.name, f".{n}.bak")) for n in count(1))
                kept = self.path.rename(next(backup for backup in backups if not backup.exists()))
                _say(f"The earlier {self.path.name} is now {kept}")
            # Before the file, so that a crash between the two has a recording done again and never skipped.
            Receipt(written, {_row_name(clip): self._keys[id(clip)] for clip in done}).save(self.path)
        self._carried, self.has_news, self.has_strays = written, False, False
        self._next_save = time.monotonic() + max(SAVE_EVERY_SECONDS, WORK_PER_SAVE * (time.monotonic() - started))


def _row_name(clip: Clip) -> str:
    return one_line(printable(clip.id))


def _say(message: str) -> None:
    tqdm.write(printable(message), sys.stderr)
