"""Every feature through each interface, on a small input and one ten times as large. Whole commands are timed.

Give it corpora on which nothing was tuned for speed.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import soundfile

from benchmarks import prepare_speed, scoring_speed, serve_speed
from benchmarks.commands import MANYVOICES, Run, in_another_process, timed
from benchmarks.transcribe_peers import ALLOCATOR
from data_prep.audio import SAMPLE_RATE, read_audio
from data_prep.clips import Clip
from data_prep.corpus import read_corpus
from data_prep.manifest import write_manifest

TINY, CLIENTS = "openai/whisper-tiny", 16
CLIPS = (10, 100)
ROWS_PER_CLIP = 200
"""Preparing and scoring get this many times more, synthetic, or they would only start up."""
# A CTC model that trains for less writes nothing.
RECIPES = {
    "CORAAL/whisper": "tiny --epochs 1 --batch_size 16 --beam_size 1 --regression_corpus null",
    "EnglishAccents/whisper_adaln": "tiny_en --epochs 1 --classifier_steps 0 --control false",
    "FLEURS/hubert_ctc": "demo --language en --epochs null --max_steps 300",
    "YECS/whisper_tags": "tiny --epochs 1 --systems tagged",
    "YECS/ctc_tags": "demo --epochs null --max_steps 300 --systems tagged",
    "YECS/llm_tags": "demo --epochs 1 --systems tagged",
}
IN_PYTHON = {
    "prepare": "from data_prep.corpus import read_corpus; read_corpus(sys.argv[1])",
    "score": "from speechbrain_ext.scoring import *; score(read_predictions(Path(sys.argv[1])))",
    "transcribe": "from speechbrain_ext.inference import Recognizer; "
    f"list(Recognizer.from_hparams('{TINY}').transcribe(Path(sys.argv[1]).iterdir()))",
}


@dataclass(frozen=True)
class Row:
    feature: str
    interface: str
    run: Run
    peer: str = ""
    peer_seconds: float = 0.0


def command(*arguments: object) -> Run:
    return timed([MANYVOICES, *map(str, arguments)])


def in_python(feature: str, path: Path) -> Run:
    return timed([sys.executable, "-c", f"import sys; from pathlib import Path; {IN_PYTHON[feature]}", str(path)])


def peer(module: str, *arguments: object) -> float:
    settings = [f"{name}={value}" for name, value in ALLOCATOR.items()]
    return timed(["env", *settings, sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]).seconds


def lay_out(clips: Sequence[Clip], folder: Path) -> Path:
    """A corpus with no split of its own, and an arbitrary accent for each clip."""
    (folder / "audio").mkdir(parents=True)
    copies = []
    for number, clip in enumerate(clips):
        soundfile.write(path := folder / "audio" / f"{number}.flac", read_audio(clip), SAMPLE_RATE)
        groups = {name: clip.groups[name] for name in ("language_tags",) if name in clip.groups}
        copies.append(replace(clip, wav=path, segment=None, speaker="", groups={**groups, "accent": "ab"[number % 2]}))
    write_manifest(folder / "metadata.csv", copies)
    return folder


def table_rows(folder: Path, rows: int) -> Iterator[Row]:
    in_another_process(prepare_speed.make_corpus, corpus := folder / "noise", rows)
    lhotse = "lhotse", peer("prepare_peer", corpus, folder / "lhotse", os.cpu_count(), "--read_data")
    yield Row("prepare", "command", command("prepare", corpus, "--output", folder / "prepared"), *lhotse)
    yield Row("prepare", "Python", in_python("prepare", corpus), *lhotse)
    in_another_process(scoring_speed.make_table, table := folder / "predictions.csv", rows)
    jiwer = "jiwer", peer("scoring_peers", "jiwer", table)
    yield Row("score", "command", command("score", table), *jiwer)
    yield Row("score", "Python", in_python("score", table), *jiwer)
    yield Row("report", "command", command("score", table, "--report", folder / "report.html"))


def recipe_rows(folder: Path, english: Path, switching: Path, converted: Path) -> Iterator[Row]:
    for name, options in RECIPES.items():
        run, corpus = folder / name, switching if name.startswith("YECS") else english
        start, test = ["train", name, *options.split()], run / "manifests" / "fold1" / "test.csv"
        trained = command(*start, "--corpus", corpus, "--folds", 1, "--output_folder", run)
        tested = command(*start, "--corpus", test, "--evaluate", run / "model", "--output_folder", f"{run}_test")
        rows = Row(f"train {name}", "recipe", trained), Row(f"evaluate {name}", "recipe", tested)
        if name == "CORAAL/whisper":
            yield replace(rows[0], peer="Seq2SeqTrainer", peer_seconds=peer("wide_peer", "train", TINY, test.parent))
            yield replace(
                rows[1], peer="faster-whisper", peer_seconds=peer("wide_peer", "test", converted, test.parent)
            )
        else:
            yield from rows


def served(load: object, files: list[Path]) -> Run:
    """From the server's start to its last answer."""
    started = time.perf_counter()
    with serve_speed.serving(load) as (client, process), ThreadPoolExecutor(CLIENTS) as pool:
        answers = pool.map(partial(serve_speed.ask, client), (Clip("", file, "") for file in files))
        assert all(text is not None for text, _ in answers)
        return Run(time.perf_counter() - started, process.memory_info().rss / 1e9, b"")


def use_rows(folder: Path, audio: Path, converted: Path) -> Iterator[Row]:
    faster = "faster-whisper", peer("transcribe_peers", "faster-whisper", converted, audio, folder / "peer.csv")
    transcribed = command("transcribe", audio, "--model", TINY, "--language", "en", "--output", folder / "own.csv")
    yield Row("transcribe", "command", transcribed, *faster)
    yield Row("transcribe", "Python", in_python("transcribe", audio), *faster)
    files = sorted(audio.iterdir())
    theirs = served(partial(serve_speed.FasterWhisper, str(converted)), files).seconds
    yield Row("serve", "HTTP", served(partial(serve_speed.ours, TINY), files), "faster-whisper", theirs)


def export_rows(folder: Path, model: str) -> Iterator[Row]:
    converter = str(Path(sys.executable).with_name("ct2-transformers-converter"))
    theirs = timed([converter, "--model", model, "--output_dir", str(folder / "converter")]).seconds
    yield Row("export hf", "command", command("export", model, "--format", "hf", "--output", folder / "hf"))
    ours = command("export", model, "--format", "ct2", "--output", folder / "ct2")
    yield Row("export ct2", "command", ours, "its converter", theirs)


def show(rows: Iterator[Row], size: str) -> None:
    for row in rows:
        ratio = f"{row.peer_seconds / row.run.seconds:.1f}x {row.peer}" if row.peer else ""
        figures = f"{row.run.seconds:.1f} | {row.run.gigabytes:.2f} | {ratio}"
        print(f"| {row.feature} | {row.interface} | {size} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english", help=f"a corpus of {CLIPS[-1]} or more English clips")
    parser.add_argument("switching", help="the same, with language tags")
    parser.add_argument("--only", nargs="+", choices=(parts := ["tables", "recipes", "use", "export"]), default=parts)
    parser.add_argument("--clips", nargs="+", type=int, default=CLIPS)
    options = parser.parse_args()
    corpora = [read_corpus(source).clips for source in (options.english, options.switching)]
    print(f"| Feature | Interface | Input | Seconds | Memory (GB) | Against the best peer |\n{'| --- ' * 6}|")
    with tempfile.TemporaryDirectory() as scratch:
        command("export", TINY, "--format", "ct2", "--output", converted := Path(scratch, "ct2"))
        for count in options.clips:
            folder, model = Path(scratch, str(count)), TINY if count == CLIPS[0] else "openai/whisper-small"
            samples = (random.Random(count).sample(clips, count) for clips in corpora)
            english, switching = map(lay_out, samples, (folder / "english", folder / "switching"), strict=True)
            jobs = {
                "tables": (table_rows(folder, count * ROWS_PER_CLIP), f"{count * ROWS_PER_CLIP:,} clips"),
                "recipes": (recipe_rows(folder, english, switching, converted), f"{count} clips"),
                "use": (use_rows(folder, english / "audio", converted), f"{count} clips"),
                "export": (export_rows(folder, model), model.partition("/")[2]),
            }
            for name in options.only:
                show(*jobs[name])
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
