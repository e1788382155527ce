"""What several commands share: the options that read a corpus or open a model, whole numbers, and optional packages."""

import argparse
import gc
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from data_prep.errors import InputError

if TYPE_CHECKING:
    from speechbrain_ext.inference import Recognizer


def define_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    for name in ("audio", "text", "speaker", "id", "tags"):
        add(f"--{name}_column", metavar="NAME", help="if it does not have a usual name")
    add("--subset", metavar="NAME", help="the configuration of a Hub data set, or FLEURS languages: sw_ke,yo_ng")
    add(
        "--tiers",
        metavar="NAME[=SPEAKER],...",
        default="",
        help="the ELAN or TextGrid tiers that hold speech; * is any text, and type:NAME is an ELAN type",
    )
    add("--spoken_brackets", metavar="KINDS", help="brackets that hold spoken words: square,round,angle,curly,slash")
    add("--skip_problems", action="store_true", help="leave out the clips that have a problem, and list them")


def define_split_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--split_by",
        metavar="COLUMN",
        default="auto",
        help="keep each of its values, as each speaker, in one part; 'own' keeps a corpus's split that shares speakers",
    )
    group.add_argument("--seed", type=at_least(0), default=11)


def define_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add("--model", required=True, help="a run's folder, its model/, or a name on the Hub such as openai/whisper-small")
    add("--language", help="a code, a name, or auto; default: the model's own, and English for a stock Whisper")
    add("--accent", metavar="NAME", help="for an accent model; default: the one that it detects")
    add("--base_model", metavar="FOLDER", help="for an accent model that was trained on a local Whisper")
    add("--beam_size", type=at_least(1), metavar="N", help="default: a tuned model's own, or else 1")
    add("--precision", default="auto", choices=("auto", "fp32", "bf16", "fp16"), help="auto is int8 where a CPU has it")
    add("--fold_padding", type=str.lower, choices=("true", "false"), help="false is exact, and slower; default: true")
    add("--device", default="auto", help="such as cpu or cuda:0")


def open_recognizer(options: argparse.Namespace) -> Recognizer:
    from speechbrain_ext.hardware import tune_cpu_memory
    from speechbrain_ext.inference import Recognizer

    gc.freeze()  # or exit takes half a second to search torch's objects
    tune_cpu_memory()
    choices = {name: getattr(options, name) for name in ("language", "accent", "base_model", "beam_size", "precision")}
    choices["fold_padding"] = options.fold_padding and options.fold_padding == "true"
    return Recognizer.from_hparams(options.model, {"device": options.device}, **choices)


def at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not least <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(f"it must be {least} or more")
        return int(text)

    return whole_number


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise InputError(
            f"This needs {', '.join(missing)}. In ManyVoices' folder, run `uv sync --inexact --extra {extra}` "
            f"or `pip install '.[{extra}]'`."
        )
