"""The files that a run leaves."""

import hashlib
import json
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from data_prep.clips import Clip, Omission
from data_prep.errors import InputError, listing
from data_prep.files import atomically, flush_to_disk, read_json, read_text, remove_partial_files, write_text
from data_prep.manifest import manifest_columns, write_manifest, write_omissions
from speechbrain_ext.experiment.identity import Identity
from speechbrain_ext.experiment.leaks import Learned
from speechbrain_ext.experiment.testing import Columns
from speechbrain_ext.metrics import SpeakerErrorRateStats
from speechbrain_ext.reporting.report import write_report
from speechbrain_ext.scoring import Predictions
from speechbrain_ext.scoring.results import Results, Scored, as_json
from speechbrain_ext.scoring.tagging import strip_tags
from speechbrain_ext.storage.folder import FACTS, FORMAT_VERSION
from speechbrain_ext.storage.integrity import checksums, model_files
from speechbrain_ext.text.normalizers import NormalizerLike
from speechbrain_ext.training.brain import RecipeBrain
from speechbrain_ext.training.distributed import on_main

LEFT_OUT = "manifests/left_out.csv"
RUN, PLAN, LOCK, SAVE = "run.json", "plan.json", ".lock", "save"


class RunFolder:
    """Only the first process writes to it. Until the run is finished, `save/` holds all that it has done."""

    def __init__(self, path: Path) -> None:
        self.path, self.lock = path, FileLock(path / LOCK)
        self.run: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.lock.release()

    @on_main
    def check(self, identity: Identity) -> None:
        """It must be new, or be this same run's, or be left by a run that saved nothing."""
        if not (self.path / RUN).is_file():
            others = (
                file for file in self.path.glob("*") if file.name not in (LOCK, PLAN) and file.suffix != ".partial"
            )
            if self.path.is_file() or any(others):
                raise InputError(f"{self.path} already holds files. Pass another --output_folder, or move it away.")
        elif (run := self._earlier_run()) and (changes := identity.changes_from(Identity(**run["identity"]))):
            heading = f"{self.path} holds a run that differs from this one:"
            raise InputError(f"{listing(heading, changes)}\nUndo that, or pass another --output_folder.")

    def _earlier_run(self) -> dict[str, Any]:
        run = read_json(self.path / RUN) if (self.path / RUN).is_file() else {}
        saved = (file for file in (self.path / SAVE).rglob("*.*") if ".partial" not in str(file.relative_to(self.path)))
        return run if any(saved) or (self.path / "results.json").exists() else {}

    @on_main
    def start(self, identity: Identity, yaml: str, code: Mapping[str, Path]) -> str:
        """Returns when the run first began."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self.lock.acquire(blocking=False)
        except Timeout as error:
            raise InputError(f"Another run is using {self.path}. Pass another --output_folder.") from error
        self.check(identity)
        remove_partial_files(self.path)
        self.run = self._earlier_run() or self._start_afresh()
        if not self.run["finished"]:
            self.run |= {"format_version": 2, "identity": asdict(identity)}
            write_text(self.path / RUN, as_json(self.run))
            write_text(self.path / "hyperparams.yaml", yaml)
            for name, script in code.items():
                write_text(self.path / "code" / name, read_text(script))
        return self.run["began"]

    def _start_afresh(self) -> dict[str, Any]:
        (self.path / "train_log.txt").unlink(missing_ok=True)
        for name in ("code", "manifests", "tensorboard"):
            shutil.rmtree(self.path / name, ignore_errors=True)
        return {"began": datetime.now(UTC).isoformat(), "finished": False}

    @on_main
    def finished_results(self) -> Results | None:
        return read_json(self.path / "results.json") if self.run["finished"] else None

    @on_main
    def finish(self) -> None:
        write_text(self.path / RUN, as_json(self.run | {"finished": True}))
        shutil.rmtree(self.path / SAVE, ignore_errors=True)

    def saved(self, name: str) -> dict[str, Any] | None:
        file = self.path / SAVE / f"{file_name(name)}.json"
        return on_main(lambda: read_json(file) if file.exists() else None)()

    def once(self, name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """What `work` gives, from the disk if this run has done it before."""
        if (done := self.saved(name)) is None:
            on_main(write_text)(self.path / SAVE / f"{file_name(name)}.json", json.dumps(done := work()))
        return done

    @on_main
    def write_left_out(self, left_out: list[Omission]) -> None:
        if left_out:
            write_omissions(self.path / LEFT_OUT, left_out)

    @on_main
    def write_manifest(self, name: str, clips: list[Clip]) -> str | None:
        """Returns its path, unless there are no clips."""
        if clips:
            write_manifest(self.path / "manifests" / f"{name}.csv", clips)
        return str(self.path / "manifests" / f"{name}.csv") if clips else None

    def predictions(self, clips: list[Clip], outputs: Columns) -> Predictions:
        columns = manifest_columns(clips, self.path)
        ids, speakers, references = (columns.pop(name) for name in ("ID", "spk_id", "wrd"))
        columns |= {name: values for name, values in outputs.items() if name.startswith("info_")}
        hypotheses = {name: texts for name, texts in outputs.items() if not name.startswith("info_")}
        return Predictions(references, hypotheses, speakers, columns, ids, self.path)

    @on_main
    def write_predictions(self, predictions: Predictions, normalizer: NormalizerLike, prefix: str) -> dict[str, float]:
        """Returns each system's WER."""
        predictions.write(self.path / f"{prefix}predictions.csv")
        predictions, rates = strip_tags(predictions)[0], {}
        for system, texts in predictions.hypotheses.items():
            stats = SpeakerErrorRateStats(normalizer=normalizer, draws=1, count_blank=False)
            stats.append(predictions.ids, texts, predictions.references)
            with atomically(self.path / f"wer_{prefix}{system}.txt") as path, path.open("w", encoding="utf-8") as file:
                stats.write_stats(file)
            rates[system] = stats.summary["WER"]
        return rates

    @on_main
    def write_results(self, scored: Scored, embed_audio: bool) -> None:
        write_text(self.path / "results.json", as_json(scored.results))
        write_report(self.path / "report.html", scored, embed_audio)


def write_model(path: Path, brain: RecipeBrain, learned: Learned) -> None:
    shutil.rmtree(path, ignore_errors=True)  # this run's own, if it stopped just after writing it
    with atomically(path) as folder:
        brain.save_model(folder)
        learned.save(folder)
        facts = {"format_version": FORMAT_VERSION, **brain.facts, "checksums": checksums(model_files(folder))}
        # A model folder gets passed on, so it names no path of this machine.
        if (base := Path(facts["base_model"]).expanduser()).exists():
            facts["base_model"] = base.resolve().name
        write_text(folder / FACTS, as_json(facts))
        for file in filter(Path.is_file, folder.rglob("*")):  # its checkpoint is about to go
            flush_to_disk(file)


@on_main
def remove_folder(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)


def file_name(name: str) -> str:
    """Two names may differ only in signs or in case."""
    return f"{re.sub(r'[^a-z0-9]+', '_', name.lower())[:60]}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"
