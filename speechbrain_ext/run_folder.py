"""The files that a run leaves."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from data_prep.clips import Clip, Omission
from data_prep.errors import InputError
from data_prep.files import atomically, write_text
from data_prep.manifest import manifest_columns, write_manifest, write_omissions
from speechbrain_ext.brain import Check
from speechbrain_ext.metrics import SpeakerErrorRateStats
from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.reporting.report import write_report
from speechbrain_ext.scoring import Predictions
from speechbrain_ext.scoring.results import Results, Scored, as_json

MODEL_FORMAT_VERSION = 1
LEFT_OUT = "manifests/left_out.csv"
UNFINISHED = ".unfinished"


class RunFolder:
    def __init__(self, path: Path) -> None:
        """It must be new, empty, or left by a run that stopped before it had results."""
        from speechbrain.utils.train_logger import FileTrainLogger  # it warns on import, unless quieted first

        self.path = path
        if path.exists() and not (path / UNFINISHED).exists() and (path.is_file() or any(path.iterdir())):
            raise InputError(f"{path} already holds files. Pass another --output_folder, or move that one away.")
        self.lock = FileLock(path / ".lock")
        self.log = FileTrainLogger(path / "train_log.txt")

    def start(self, settings: str, manifests: dict[str, list[Clip]], left_out: list[Omission]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self.lock.acquire(blocking=False)  # held until the process ends
        except Timeout as error:
            raise InputError(f"Another run is using {self.path}. Pass another --output_folder.") from error
        write_text(self.path / UNFINISHED, "")
        write_text(self.path / "hyperparams.yaml", settings)
        write_text(self.path / "train_log.txt", "")
        shutil.rmtree(self.path / "manifests", ignore_errors=True)
        for name, clips in manifests.items():
            if clips:
                write_manifest(self.path / "manifests" / f"{name}.csv", clips)
        if left_out:
            write_omissions(self.path / LEFT_OUT, left_out)

    def log_check(self, name: str, check: Check) -> None:
        valid = None if check.valid_wer is None else {"WER": check.valid_wer}
        self.log.log_stats({"run": name, "step": check.step}, {"loss": check.train_loss}, valid, verbose=False)

    def predictions(self, clips: list[Clip], hypotheses: dict[str, list[str]]) -> Predictions:
        columns = manifest_columns(clips, self.path)
        ids, speakers, references = (columns.pop(name) for name in ("ID", "spk_id", "wrd"))
        return Predictions(references, hypotheses, speakers, columns, ids, self.path)

    def write_predictions(self, predictions: Predictions, normalizer: str, prefix: str = "") -> None:
        (self.path / UNFINISHED).unlink(missing_ok=True)  # from here on, the folder is worth keeping
        predictions.write(self.path / f"{prefix}predictions.csv")
        for system, texts in predictions.hypotheses.items():
            stats = SpeakerErrorRateStats(normalizer=normalizer, draws=1)
            stats.append(predictions.ids, texts, predictions.references)
            with atomically(self.path / f"wer_{prefix}{system}.txt") as path, path.open("w", encoding="utf-8") as file:
                stats.write_stats(file)
            self.log.log_stats({"run": prefix + system}, test_stats={"WER": stats.summary["WER"]}, verbose=False)

    def write_results(self, scored: Scored, embed_audio: bool) -> None:
        write_text(self.path / "results.json", as_json(scored.results))
        write_report(self.path / "report.html", scored, embed_audio)

    def write_model(self, save: Callable[[Path], None], results: Results, hparams: dict[str, Any]) -> None:
        # A model folder gets passed on, so it names no path of this machine.
        base, corpus = (_public_name(str(hparams[key])) for key in ("base_model", "corpus"))
        facts = {"format_version": MODEL_FORMAT_VERSION, "base_model": base, "language": hparams["language"]}
        with atomically(self.path / "model") as folder:
            save(folder)
            write_text(folder / "manyvoices.json", as_json(facts))
            write_text(folder / "README.md", _model_card(base, corpus, results))


def _public_name(source: str) -> str:
    path = Path(source).expanduser()
    return path.resolve().name if path.exists() else source


def _model_card(base: str, corpus: str, results: Results) -> str:
    # A group of a few speakers may be a person's name or trait, and a card is for passing on.
    groups = {
        name: {**column, "levels": [g for g in column["levels"] if not g["too_small"]]}
        for name, column in results["groups"].items()
    }
    results = {**results, "groups": groups}
    *folds, last = results["training"]
    origin = (
        f"It was trained on all speakers, for the median of {len(folds)} folds' best steps ({last['chosen_step']}). "
        "The scores are those of the folds' models on their held-out clips: this model itself has no test set."
        if folds
        else f"It is the checkpoint of step {last['chosen_step']}, and the scores are its own on the test split."
    )
    return "\n\n".join([
        "---\nlibrary_name: transformers\npipeline_tag: automatic-speech-recognition\n---",
        f"# {formats.markdown(base)}, fine-tuned on {formats.markdown(corpus)}",
        f"Made with ManyVoices. {origin} The licences of the base model and of the corpus apply to it.",
        formats.as_markdown(results, tables.main_tables(results)) + "\n",
    ])  # fmt: skip
