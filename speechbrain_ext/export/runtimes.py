"""A Whisper model as a folder that `transformers` or CTranslate2 runs, with no ManyVoices."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from data_prep.errors import InputError
from data_prep.files import atomically, read_json, write_text
from speechbrain_ext.export.card import card_files
from speechbrain_ext.export.card_facts import CardFacts
from speechbrain_ext.export.public_files import public_files
from speechbrain_ext.reporting.formats import markdown
from speechbrain_ext.scoring.results import as_json
from speechbrain_ext.storage.folder import FACTS, SavedModel
from speechbrain_ext.storage.integrity import LEARNED_FROM

LIBRARIES = {"hf": "transformers", "ct2": "ctranslate2"}
# Each runtime's own audio reader needs more: an FFmpeg program, or an older PyAV.
USE = """```python
import soundfile
import soxr
{imports}

audio, rate = soundfile.read("talk.wav", dtype="float32", always_2d=True)
audio = soxr.resample(audio.mean(axis=1), rate, 16000)
{calls}
```"""
CALLS = {
    "hf": (
        "from transformers import pipeline",
        'print(pipeline("automatic-speech-recognition", "FOLDER")(audio)["text"])  # up to 30 s',
    ),
    "ct2": (
        "from faster_whisper import WhisperModel",
        'segments, _ = WhisperModel("FOLDER").transcribe(audio, language="LANGUAGE", without_timestamps=True)\n'
        'print("".join(segment.text for segment in segments))',
    ),
}
OTHER_DECODER = "The results are from ManyVoices' decoder, which guards against loops and unbalanced language tags."


def export_model(
    model: SavedModel,
    output: Path,
    format: str,
    facts: CardFacts,
    accent: str | None = None,
    base_model: str | None = None,
    quantization: str | None = None,
) -> None:
    _check(model, output, accent)
    with atomically(output.resolve()) as folder, TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        plain = folder if format == "hf" else Path(scratch)
        _save_plain(model, plain, accent, base_model)
        limits = [OTHER_DECODER]
        if accent:
            limits.append(f"It is fixed to the accent {markdown(accent)}. The results are those of the whole model.")
        if format == "ct2":
            _convert(plain, folder, quantization)
        language = read_json(plain / "generation_config.json").get("language") or "en"
        imports, calls = CALLS[format]
        use = USE.format(imports=imports, calls=calls.replace("LANGUAGE", language))
        for name, text in card_files(facts, model.base_model, LIBRARIES[format], use, limits).items():
            write_text(folder / name, text)


def _check(model: SavedModel, output: Path, accent: str | None) -> None:
    if model.family not in ("whisper", "adaln"):
        raise InputError(
            f"Only Whisper models run in transformers and CTranslate2, and this one's family is {model.family}. "
            "Use its model/ folder with `manyvoices transcribe`, `serve` or `push`."
        )
    if model.family == "adaln" and not accent:
        accents = "; ".join(read_json(model.folder / "accents.json")["accents"])
        raise InputError(f"An export holds one accent. Pass --accent with one of: {accents}.")
    if model.family != "adaln" and accent:
        raise InputError("This model has no accents. Leave out --accent.")
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} already holds files. Pass another --output, or move that one away.")
    if output.resolve() == Path.cwd():
        raise InputError("The export is made under another name and then moved. Pass a new folder as --output.")


def _save_anew(model: SavedModel, folder: Path, accent: str | None, base_model: str | None) -> None:
    from speechbrain_ext.models.accent.storage import load_accent_model
    from speechbrain_ext.models.whisper.loading import load_whisper

    if accent:
        load_accent_model(model.folder, base_model).save_plain(folder, accent, model.language or "en")
    else:  # its generation settings stay as they are: a stock model goes on detecting the language
        whisper = load_whisper(model.source)
        whisper.model.save_pretrained(folder)
        whisper.processor.save_pretrained(folder)


def _save_plain(model: SavedModel, folder: Path, accent: str | None, base_model: str | None) -> None:
    if model.is_plain_whisper:
        folder.mkdir(exist_ok=True)
        for name in public_files(model.folder):
            shutil.copyfile(model.folder / name, folder / name)
    else:
        _save_anew(model, folder, accent, base_model)
        if (model.folder / LEARNED_FROM).is_file():
            shutil.copyfile(model.folder / LEARNED_FROM, folder / LEARNED_FROM)
    if not (features := folder / "preprocessor_config.json").exists():  # faster-whisper reads the mel bands there
        write_text(features, as_json(read_json(folder / "processor_config.json")["feature_extractor"]))
    if (model.folder / FACTS).is_file():
        write_text(folder / FACTS, as_json(read_json(model.folder / FACTS) | {"family": "whisper"}))
    for name, content in public_files(folder).items():
        if isinstance(content, bytes):
            (folder / name).write_bytes(content)


def _convert(plain: Path, folder: Path, quantization: str | None) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(plain)).convert(str(folder), quantization=quantization)
    for name in ("tokenizer.json", "preprocessor_config.json"):  # without ours, faster-whisper fetches one with no tags
        shutil.copyfile(plain / name, folder / name)
