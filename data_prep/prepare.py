"""Turn a corpus into a folder of checked manifests."""

import hashlib
import json
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from data_prep import summary
from data_prep.clips import Clip, Corpus
from data_prep.corpus import CorpusProblems, check, read_unchecked
from data_prep.errors import InputError
from data_prep.files import PREPARED, UNTRANSCRIBED, read_json, write_text
from data_prep.manifest import write_manifest, write_omissions
from data_prep.own_split import AS_GIVEN, SEEN_SPEAKERS
from data_prep.reading import Reading, ReadOptions, stamp
from data_prep.splits import Split, own_split_names, speaker_caveats, split_corpus

FORMAT_VERSION = 1
LEFT_OUT, PROBLEMS = "left_out.csv", "problems.csv"


@dataclass(frozen=True)
class SplitOptions:
    folds: int | None = None
    """None is the corpus's own split, or else one new split."""
    seed: int = 11
    stratify_by: str | None = "auto"
    split_by: str | None = "auto"


def prepare(
    source: str | Path, output: Path | str, options: ReadOptions | None = None, split: SplitOptions | None = None
) -> list[str]:
    """Write `train.csv`, `valid.csv` and `test.csv`, unless they are up to date. Returns the summary's lines."""
    split, output = split or SplitOptions(), Path(output).expanduser()
    reading = Reading(replace(options or ReadOptions(), own_split=split.folds is None), output / ".audio")
    state = _state(output)
    clips = read_unchecked(source, reading, "SOURCE")
    fingerprint = _fingerprint(clips, reading, split)
    written = {name: _digest(output / name) for name in state.get("files", {}) if (output / name).exists()}
    if fingerprint == state.get("fingerprint") and written == state["files"]:
        return [*state["summary"], f"Nothing changed, so {output} was left as it is."]
    if edited := [name for name, digest in written.items() if digest != state["files"][name]]:
        raise InputError(f"{output / edited[0]} was edited after it was prepared. Pass another --output, or delete it.")
    if not state:
        _write_state(output)
    try:
        corpus = check(clips, reading, str(source))
    except CorpusProblems as error:
        write_omissions(output / PROBLEMS, error.problems)
        raise InputError(f"{error} {output / PROBLEMS} lists them all.") from error
    del clips
    own = split.folds is None and own_split_names(corpus.clips) is not None
    ways = None if own else split.folds or 1
    parts = split_corpus(corpus.clips, ways, split.seed, split.stratify_by, split.split_by)
    corpus = replace(corpus, left_out=corpus.left_out + parts.left_out)
    lines = _summary(corpus, parts, _kind(parts, own, split))
    _write_state(output)  # until the new state is written, no recipe reads a mix of old and new manifests
    for name in [*written, PROBLEMS]:
        (output / name).unlink(missing_ok=True)
    files = {name: _digest(output / name) for name in _write(output, corpus, parts)}
    _write_state(output, fingerprint=fingerprint, files=files, summary=lines)
    return [*lines, f"Wrote {output}."]


def _state(output: Path) -> dict:
    if (output / PREPARED).exists():
        return read_json(output / PREPARED)
    if output.is_file() or (output.exists() and any(child.name != ".audio" for child in output.iterdir())):
        raise InputError(f"{output} already holds other files. Pass a new or empty folder as --output.")
    return {}


def _write_state(output: Path, **facts: object) -> None:
    write_text(output / PREPARED, json.dumps({"format_version": FORMAT_VERSION, **facts}, indent=1, ensure_ascii=False))


def _fingerprint(clips: list[Clip], reading: Reading, split: SplitOptions) -> str:
    digest = hashlib.sha256(
        repr((version("manyvoices"), reading.options, reading.problems, reading.left_out, split)).encode()
    )
    for clip in [*clips, *reading.untranscribed]:
        facts = clip.id, str(clip.wav), clip.text, clip.speaker, clip.groups, clip.segment, clip.times
        digest.update(repr((*facts, stamp(clip.wav))).encode())
    return digest.hexdigest()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write(output: Path, corpus: Corpus, parts: Split) -> list[str]:
    names, folds = [], parts.folds
    for number, fold in enumerate(folds, 1):
        for part, clips in vars(fold).items():
            names.append(f"fold{number}/{part}.csv" if len(folds) > 1 else f"{part}.csv")
            write_manifest(output / names[-1], clips, output)
    if parts.seen_speakers:
        names.append(f"{SEEN_SPEAKERS}.csv")
        write_manifest(output / names[-1], parts.seen_speakers, output)
    if corpus.untranscribed:
        write_manifest(output / UNTRANSCRIBED, corpus.untranscribed, output)
        names.append(UNTRANSCRIBED)
    if corpus.left_out:
        write_omissions(output / LEFT_OUT, corpus.left_out)
        names.append(LEFT_OUT)
    return names


def _kind(parts: Split, own: bool, options: SplitOptions) -> str:
    if not own:
        return "A new split" if len(parts.folds) == 1 else f"The first of {len(parts.folds)} folds"
    if not parts.notes:
        return "The corpus's own split"
    if options.split_by == AS_GIVEN:
        return f"The corpus's own split, which shares speakers (a recipe needs --split_by {AS_GIVEN} too)"
    return "The corpus's split, changed to test unseen speakers"


def _summary(corpus: Corpus, parts: Split, kind: str) -> list[str]:
    sizes = {**vars(parts.folds[0]), SEEN_SPEAKERS: parts.seen_speakers}
    return [
        *corpus.notes,
        *summary.describe(corpus.clips),
        f"{kind}:",
        *(f"  {part}: {summary.size(clips)}" for part, clips in sizes.items() if clips),
        *parts.notes,
        *speaker_caveats(corpus.clips),
        *summary.describe_omissions(corpus.left_out, LEFT_OUT),
    ]
