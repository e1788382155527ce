"""FLEURS: on the Hub, or on disk as parquet or as TSV files beside archives. It names no speakers."""

import difflib
import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath

from data_prep.archives import unpack
from data_prep.clips import Clip
from data_prep.columns import AUDIO, TRANSCRIPT
from data_prep.counting import counted
from data_prep.errors import InputError
from data_prep.files import files_under, read_text, text_lines
from data_prep.markup import READ_ALOUD
from data_prep.readers.huggingface import HubCorpus, read_hub, read_parquet
from data_prep.readers.shards import Row
from data_prep.reading import Reading, as_list
from data_prep.tables import TITLE_LINES, column_key, unquoted

HUB_NAME = "google/fleurs"
DEFAULT_LANGUAGE = "sw_ke"
LANGUAGES = (
    "af_za", "am_et", "ar_eg", "as_in", "ast_es", "az_az", "be_by", "bg_bg", "bn_in", "bs_ba", "ca_es", "ceb_ph",
    "ckb_iq", "cmn_hans_cn", "cs_cz", "cy_gb", "da_dk", "de_de", "el_gr", "en_us", "es_419", "et_ee", "fa_ir", "ff_sn",
    "fi_fi", "fil_ph", "fr_fr", "ga_ie", "gl_es", "gu_in", "ha_ng", "he_il", "hi_in", "hr_hr", "hu_hu", "hy_am",
    "id_id", "ig_ng", "is_is", "it_it", "ja_jp", "jv_id", "ka_ge", "kam_ke", "kea_cv", "kk_kz", "km_kh", "kn_in",
    "ko_kr", "ky_kg", "lb_lu", "lg_ug", "ln_cd", "lo_la", "lt_lt", "luo_ke", "lv_lv", "mi_nz", "mk_mk", "ml_in",
    "mn_mn", "mr_in", "ms_my", "mt_mt", "my_mm", "nb_no", "ne_np", "nl_nl", "nso_za", "ny_mw", "oc_fr", "om_et",
    "or_in", "pa_in", "pl_pl", "ps_af", "pt_br", "ro_ro", "ru_ru", "sd_in", "sk_sk", "sl_si", "sn_zw", "so_so",
    "sr_rs", "sv_se", "sw_ke", "ta_in", "te_in", "tg_tj", "th_th", "tr_tr", "uk_ua", "umb_ao", "ur_pk", "uz_uz",
    "vi_vn", "wo_sn", "xh_za", "yo_ng", "yue_hant_hk", "zu_za",
)  # fmt: skip
GENDERS = {"0": "male", "1": "female", "2": "other"}
SPLITS = ("train", "dev", "test")
TSV_COLUMNS = ("id", "file", "raw_transcription", "transcription", "characters", "samples", "gender")
# A sentence's number and a file's name, also as a spreadsheet may have saved them.
ROW_START = re.compile(r'\s*"?\d[\d.E+]*"?[\t,;]"?[^\t,;]+\.wav"?[\t,;]')
TEXT_COLUMNS = ("transcription", "raw_transcription")
# Where the Hub's repository keeps its languages. Parquet comes first, since it needs no unpacking.
PARENTS = ("", "parquet-data", "data")


def read_fleurs_hub(reading: Reading, option: str) -> list[Clip]:
    reading.markup = READ_ALOUD
    return [
        _in_language(clip, language)
        for language in _chosen(
            reading.options.subset or reading.options.language or DEFAULT_LANGUAGE, LANGUAGES, "FLEURS"
        )
        for clip in read_hub(HubCorpus(HUB_NAME, language, describe=_describe), reading, option)
    ]


def language_folders(folder: Path) -> dict[str, Path]:
    """Empty unless this is a copy of FLEURS, or of one of its languages."""
    places = [folder, *(place for parent in PARENTS for place in sorted((folder / parent).glob("*_*/")))]
    found: dict[str, Path] = {}
    for place in places:
        if place.name in LANGUAGES and (_tsv_files(place) or _shards(place)):
            found.setdefault(place.name, place)
    return found


def read_fleurs_folder(folder: Path, languages: dict[str, Path], reading: Reading) -> list[Clip]:
    reading.markup = READ_ALOUD
    options, clips = reading.options, []
    subset = options.subset or (options.language if len(languages) > 1 else None)
    for language in _chosen(subset, languages, str(folder)) if subset else languages:
        if files := _tsv_files(languages[language]):
            read = [clip for file in files for clip in _read_tsv(file, reading)]
        else:
            read = read_parquet(_shards(languages[language]), reading, _describe)
        clips += [_in_language(clip, language) for clip in read]
    return clips


def _chosen(subset: str, available: Collection[str], source: str) -> list[str]:
    codes = list(dict.fromkeys(code.lower().replace("-", "_") for code in as_list(subset)))
    for code in codes:
        if code not in available:
            near = [other for other in available if other.split("_")[0] in (code.split("_")[0], code[:2])]
            near = near or difflib.get_close_matches(code, available, 1, 0.7)
            hint = f"Did you mean {' or '.join(near)}?" if near else f"It has: {', '.join(available)}."
            raise InputError(f"{source} has no language '{code}'. {hint}")
    return codes


def _describe(row: Row) -> Row:
    """The column `id` names the sentence, which several people read."""
    name = {"ID": PurePosixPath(row["path"]).stem} if row["path"] else {}
    return {**name, **{column: row[column] for column in (*TEXT_COLUMNS, "gender")}}


def _in_language(clip: Clip, language: str) -> Clip:
    gender = clip.groups["gender"].lower()
    groups = {"language": language, "gender": GENDERS.get(gender, gender), "split": clip.groups.get("split", "")}
    return replace(clip, id=f"{language}/{clip.id}", groups=groups)


def _tsv_files(folder: Path) -> list[Path]:
    """One sound table shows that all are FLEURS's, so that an empty or damaged one is named for what it is."""
    files = [file for split in SPLITS if (file := folder / f"{split}.tsv").is_file()]
    return files if any(map(is_table, files)) else []


def is_table(file: Path) -> bool:
    """Other corpora's tables name their transcripts in a header, and FLEURS's have none."""
    if file.suffix.lower() != ".tsv":
        return False
    with text_lines(file) as lines:
        top = list(islice(lines, TITLE_LINES))
    rows = [line for line in top if ROW_START.match(line)]
    if header := next(filter(_is_header, top), None):  # someone may have added FLEURS's own names
        names = header.split("\t")
        return bool(rows) and len(names) == len(TSV_COLUMNS) and tuple(names[2:4]) == TSV_COLUMNS[2:4]
    return any(file.parent.name in LANGUAGES or line.count("\t") + 1 == len(TSV_COLUMNS) for line in rows)


def _is_header(line: str) -> bool:
    names = {column_key(cell.strip('"\n')) for cell in line.split("\t")}
    return not ROW_START.match(line) and not names.isdisjoint(map(column_key, (*AUDIO.names, *TRANSCRIPT.names)))


def read_fleurs_table(file: Path, reading: Reading) -> list[Clip]:
    """One part, or a language whose folder was renamed."""
    reading.markup = READ_ALOUD
    clips, language = _read_tsv(file, reading), file.parent.name
    return [_in_language(clip, language) for clip in clips] if language in LANGUAGES else clips


def _shards(folder: Path) -> list[Path]:
    import pyarrow.parquet  # slow to import

    shards = [file for file in files_under(folder) if file.suffix == ".parquet"]
    try:
        return shards if shards and "raw_transcription" in pyarrow.parquet.read_schema(shards[0]).names else []
    except pyarrow.ArrowInvalid as error:
        raise InputError(f"{shards[0]} is damaged or incomplete. Download it again.") from error


def _read_tsv(file: Path, reading: Reading) -> list[Clip]:
    column = reading.options.text_column or TEXT_COLUMNS[0]
    if column not in TEXT_COLUMNS:
        raise InputError(f"FLEURS has no column '{column}'. Pass --text_column {' or '.join(TEXT_COLUMNS)}.")
    audio, text = _audio_folder(file, reading), read_text(file)
    clips: list[Clip] = []
    for number, line in enumerate(text.split("\n"), 1):
        origin, cells = f"{file}, line {number}", line.split("\t")
        if not line.strip() or (not clips and _is_header(line)):
            continue
        if len(cells) >= len(TSV_COLUMNS) and not any(map(str.strip, cells[len(TSV_COLUMNS) :])):
            row = dict(zip(TSV_COLUMNS, map(unquoted, cells), strict=False))
            wav, groups = audio / row["file"].strip(), {"gender": row["gender"].strip().lower(), "split": file.stem}
            clips.append(Clip(wav.stem, wav, row[column], groups=groups, origin=origin))
        else:
            fix = f"It has {counted(len(cells), 'cell')}, and FLEURS has {', '.join(TSV_COLUMNS)}, with tabs between."
            reading.fault(origin, "", "unreadable line", fix)
    if not text.strip():
        reading.fault(str(file), "", "empty table", "Download it again.")
    return clips


def _audio_folder(file: Path, reading: Reading) -> Path:
    unpacked = file.parent / "audio" / file.stem
    if unpacked.is_dir():
        return unpacked
    if not (archive := unpacked.with_suffix(".tar.gz")).exists():
        raise InputError(f"{file} has no audio. Download {archive.name} into {archive.parent}.")
    folder = unpack(archive, reading)
    return folder / file.stem if (folder / file.stem).is_dir() else folder
