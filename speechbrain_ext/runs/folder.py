"""The files that a run leaves."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from data_prep.clips import Clip, Omission
from data_prep.errors import InputError, listing
from data_prep.files import atomically, flush_to_disk, read_json, remove_partial_files, write_text
from data_prep.manifest import manifest_columns, write_manifest, write_omissions
from data_prep.tables import write_table
from speechbrain_ext.brain import Columns, RecipeBrain
from speechbrain_ext.export.card import write_run_card
from speechbrain_ext.inference.model_folder import FACTS, FORMAT_VERSION
from speechbrain_ext.metrics import SpeakerErrorRateStats
from speechbrain_ext.models.integrity import checksums, model_files
from speechbrain_ext.reporting.report import write_report
from speechbrain_ext.runs.identity import Identity
from speechbrain_ext.scoring import Predictions
from speechbrain_ext.scoring.results import Results, Scored, as_json
from speechbrain_ext.scoring.tagging import strip_tags
from speechbrain_ext.text.normalizers import NormalizerLike
from speechbrain_ext.training import ranks
from speechbrain_ext.training.history import Check

LEFT_OUT = "manifests/left_out.csv"
RUN, LOCK, SAVE = "run.json", ".lock", "save"


class RunFolder:
    """Only the first process touches it. Until the run is finished, `save/` holds all that it has done."""

    def __init__(self, path: Path) -> None:
        from speechbrain.utils.train_logger import FileTrainLogger  # it warns on import, unless quieted first

        self.path = path
        self.lock = FileLock(path / LOCK)
        self.log = FileTrainLogger(path / "train_log.txt")
        self.run: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.lock.release()

    @ranks.on_main
    def check(self, identity: Identity) -> None:
        """It must be new, or be this same run's, or be left by a run that saved nothing."""
        if not (self.path / RUN).is_file():
            others = (file for file in self.path.glob("*") if file.name != LOCK and file.suffix != ".partial")
            if self.path.is_file() or any(others):
                raise InputError(f"{self.path} already holds files. Pass another --output_folder, or move it away.")
        elif (run := self._earlier_run()) and (changes := identity.changes_from(Identity(**run["identity"]))):
            heading = f"{self.path} holds a run that differs from this one:"
            raise InputError(f"{listing(heading, changes)}\nUndo that, or pass another --output_folder.")

    def _earlier_run(self) -> dict[str, Any]:
        run = read_json(self.path / RUN) if (self.path / RUN).is_file() else {}
        saved = (file for file in (self.path / SAVE).rglob("*.*") if file.suffix != ".partial")
        return run if any(saved) or (self.path / "results.json").exists() else {}

    @ranks.on_main
    def start(self, identity: Identity, settings: str) -> str:
        """Returns when the run first began."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self.lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"Another run is using {self.path}. Pass another --output_folder.") from error
        self.check(identity)
        remove_partial_files(self.path)
        self.run = self._earlier_run() or self._start_afresh(identity)
        if not self.run["finished"]:
            write_text(self.path / "hyperparams.yaml", settings)
        return self.run["began"]

    def _start_afresh(self, identity: Identity) -> dict[str, Any]:
        began = datetime.now(UTC).isoformat()
        run = {"format_version": 1, "began": began, "finished": False, "identity": asdict(identity)}
        write_text(self.path / RUN, as_json(run))
        write_text(self.path / "train_log.txt", "")
        for name in ("manifests", "tensorboard"):
            shutil.rmtree(self.path / name, ignore_errors=True)
        return run

    @ranks.on_main
    def finished_results(self) -> Results | None:
        return read_json(self.path / "results.json") if self.run["finished"] else None

    @ranks.on_main
    def finish(self) -> None:
        write_text(self.path / RUN, as_json(self.run | {"finished": True}))
        shutil.rmtree(self.path / SAVE, ignore_errors=True)

    def once(self, name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """What `work` gives, from the disk if this run has done it before."""
        file = self.path / SAVE / f"{_file_name(name)}.json"
        if ranks.on_main(file.exists)():
            return ranks.on_main(read_json)(file)
        done = work()
        ranks.on_main(write_text)(file, json.dumps(done))
        return done

    def checkpoints(self, name: str) -> Path:
        return self.path / SAVE / _file_name(name)

    @ranks.on_main
    def drop_checkpoints(self, name: str) -> None:
        shutil.rmtree(self.checkpoints(name), ignore_errors=True)

    @ranks.on_main
    def write_left_out(self, left_out: list[Omission]) -> None:
        if left_out and not self.run["finished"]:
            write_omissions(self.path / LEFT_OUT, left_out)

    @ranks.on_main
    def write_manifests(self, manifests: dict[str, list[Clip]]) -> None:
        for name, clips in manifests.items():
            if clips and not (file := self.path / "manifests" / f"{name}.csv").exists():
                write_manifest(file, clips)

    @ranks.on_main
    def log_check(self, name: str, check: Check) -> bool:
        """Whether it is new."""
        stats = {"loss": check.valid_loss, "WER": check.valid_wer}
        valid = {key: value for key, value in stats.items() if value is not None} or None
        return self._log({"run": name, "step": check.step}, train_stats={"loss": check.train_loss}, valid_stats=valid)

    def _log(self, place: dict[str, Any], **stats: Any) -> bool:
        """A resumed run passes again through what followed its checkpoint."""
        start = ", ".join(f"{key}: {value}" for key, value in place.items())
        file = self.path / "train_log.txt"
        if file.exists() and f"\n{start} - " in f"\n{file.read_text(encoding='utf-8')}":
            return False
        self.log.log_stats(place, **stats, verbose=False)
        return True

    def predictions(self, clips: list[Clip], outputs: Columns) -> Predictions:
        columns = manifest_columns(clips, self.path)
        ids, speakers, references = (columns.pop(name) for name in ("ID", "spk_id", "wrd"))
        columns |= {name: values for name, values in outputs.items() if name.startswith("info_")}
        hypotheses = {name: texts for name, texts in outputs.items() if not name.startswith("info_")}
        return Predictions(references, hypotheses, speakers, columns, ids, self.path)

    @ranks.on_main
    def write_predictions(self, predictions: Predictions, normalizer: NormalizerLike, prefix: str = "") -> None:
        predictions.write(self.path / f"{prefix}predictions.csv")
        predictions, _ = strip_tags(predictions)
        for system, texts in predictions.hypotheses.items():
            stats = SpeakerErrorRateStats(normalizer=normalizer, draws=1, count_blank=False)
            stats.append(predictions.ids, texts, predictions.references)
            with atomically(self.path / f"wer_{prefix}{system}.txt") as path, path.open("w", encoding="utf-8") as file:
                stats.write_stats(file)
            self._log({"run": prefix + system}, test_stats={"WER": stats.summary["WER"]})

    @ranks.on_main
    def write_transcripts(self, clips: list[Clip], texts: list[str]) -> Path:
        write_table(path := self.path / "untranscribed.csv", {"ID": [clip.id for clip in clips], "text": texts})
        return path

    @ranks.on_main
    def write_results(self, scored: Scored, embed_audio: bool) -> None:
        write_text(self.path / "results.json", as_json(scored.results))
        write_report(self.path / "report.html", scored, embed_audio)

    @ranks.on_main
    def write_model(self, brain: RecipeBrain, results: Results) -> None:
        hparams = vars(brain.hparams)
        # A model folder gets passed on, so it names no path of this machine.
        base = _public_name(str(hparams["base_model"]))
        facts = {"family": brain.family, "base_model": base, "language": hparams["language"], **brain.facts}
        shutil.rmtree(self.path / "model", ignore_errors=True)  # this run's own, if it stopped after writing it
        with atomically(self.path / "model") as folder:
            brain.save_model(folder)
            facts |= {"checksums": checksums(model_files(folder))}
            write_text(folder / FACTS, as_json({"format_version": FORMAT_VERSION, **facts}))
            write_run_card(folder, base, results)
            for file in filter(Path.is_file, folder.rglob("*")):  # its checkpoint is about to go
                flush_to_disk(file)


def _file_name(name: str) -> str:
    """Two names may differ only in signs or in case."""
    return f"{re.sub(r'[^a-z0-9]+', '_', name.lower())[:60]}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _public_name(source: str) -> str:
    path = Path(source).expanduser()
    return path.resolve().name if path.exists() else source
