"""The files that a run leaves."""

import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from data_prep.clips import Clip, Omission
from data_prep.errors import InputError
from data_prep.files import atomically, write_text
from data_prep.manifest import manifest_columns, write_manifest, write_omissions
from data_prep.tables import write_table
from speechbrain_ext.brain import Columns, RecipeBrain
from speechbrain_ext.history import Check
from speechbrain_ext.metrics import SpeakerErrorRateStats
from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.reporting.report import write_report
from speechbrain_ext.scoring import Predictions
from speechbrain_ext.scoring.results import Results, Scored, as_json
from speechbrain_ext.scoring.tagging import strip_tags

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
        stats = {"loss": check.valid_loss, "WER": check.valid_wer}
        valid = {key: value for key, value in stats.items() if value is not None} or None
        self.log.log_stats({"run": name, "step": check.step}, {"loss": check.train_loss}, valid, verbose=False)

    def predictions(self, clips: list[Clip], outputs: Columns) -> Predictions:
        columns = manifest_columns(clips, self.path)
        ids, speakers, references = (columns.pop(name) for name in ("ID", "spk_id", "wrd"))
        columns |= {name: values for name, values in outputs.items() if name.startswith("info_")}
        hypotheses = {name: texts for name, texts in outputs.items() if not name.startswith("info_")}
        return Predictions(references, hypotheses, speakers, columns, ids, self.path)

    def write_predictions(self, predictions: Predictions, normalizer: str, prefix: str = "") -> None:
        (self.path / UNFINISHED).unlink(missing_ok=True)  # from here on, the folder is worth keeping
        predictions.write(self.path / f"{prefix}predictions.csv")
        predictions, _ = strip_tags(predictions)
        for system, texts in predictions.hypotheses.items():
            stats = SpeakerErrorRateStats(normalizer=normalizer, draws=1)
            stats.append(predictions.ids, texts, predictions.references)
            with atomically(self.path / f"wer_{prefix}{system}.txt") as path, path.open("w", encoding="utf-8") as file:
                stats.write_stats(file)
            self.log.log_stats({"run": prefix + system}, test_stats={"WER": stats.summary["WER"]}, verbose=False)

    def write_transcripts(self, clips: list[Clip], texts: list[str]) -> Path:
        write_table(path := self.path / "untranscribed.csv", {"ID": [clip.id for clip in clips], "text": texts})
        return path

    def write_results(self, scored: Scored, embed_audio: bool) -> None:
        write_text(self.path / "results.json", as_json(scored.results))
        write_report(self.path / "report.html", scored, embed_audio)

    def write_model(self, brain: RecipeBrain, results: Results) -> None:
        hparams = vars(brain.hparams)
        # A model folder gets passed on, so it names no path of this machine.
        base, corpus = (_public_name(str(hparams[key])) for key in ("base_model", "corpus"))
        facts = {"family": brain.family, "base_model": base, "language": hparams["language"]}
        with atomically(self.path / "model") as folder:
            brain.save_model(folder)
            write_text(folder / "manyvoices.json", as_json({"format_version": MODEL_FORMAT_VERSION, **facts}))
            write_text(folder / "README.md", _model_card(base, corpus, results, (folder / "config.json").exists()))


def _public_name(source: str) -> str:
    path = Path(source).expanduser()
    return path.resolve().name if path.exists() else source


def _model_card(base: str, corpus: str, results: Results, is_plain: bool) -> str:
    # A group of a few speakers may be a person's name or trait, and a card is for passing on.
    groups = {
        name: {**column, "levels": [g for g in column["levels"] if not g["too_small"]]}
        for name, column in results["groups"].items()
    }
    results = {**results, "groups": groups}
    *folds, last = [run for run in results["training"] if run["system"] == results["training"][-1]["system"]]
    library = "transformers" if is_plain else "manyvoices"
    origin = (
        f"It was trained on all speakers, for the median of {len(folds)} folds' best steps ({last['chosen_step']}). "
        "The scores are those of the folds' models on their held-out clips: this model itself has no test set."
        if folds
        else f"It is the checkpoint of step {last['chosen_step']}, and the scores are its own on the test split."
    )
    return "\n\n".join([
        f"---\nlibrary_name: {library}\npipeline_tag: automatic-speech-recognition\n---",
        f"# {formats.markdown(base)}, fine-tuned on {formats.markdown(corpus)}",
        f"Made with ManyVoices. {origin} The licences of the base model and of the corpus apply to it.",
        formats.as_markdown(results, tables.main_tables(results)) + "\n",
    ])  # fmt: skip
