"""Error rates with intervals, for anyone's system. Nothing here imports torch."""

from collections.abc import Sequence
from typing import Any

from data_prep.errors import InputError
from speechbrain_ext.scoring.counts import count_errors
from speechbrain_ext.scoring.features import Feature, read_features
from speechbrain_ext.scoring.prediction_tables import read_predictions
from speechbrain_ext.scoring.predictions import Predictions
from speechbrain_ext.scoring.results import ScoringOptions, normalized, score
from speechbrain_ext.scoring.runs import read_runs
from speechbrain_ext.scoring.seen_sentences import IN_TRAINING, sentences_in_training
from speechbrain_ext.scoring.tagging import strip_tags
from speechbrain_ext.scoring.transcript_files import read_transcript_files
from speechbrain_ext.scoring.word_list import WordList, make_word_list, read_word_list
from speechbrain_ext.text.conventions import Conventions
from speechbrain_ext.text.normalizers import NORMALIZERS, Normalizer, NormalizerLike

__all__ = [
    "IN_TRAINING", "Feature", "Predictions", "ScoringOptions", "WordList", "cer", "make_word_list", "mer",
    "read_features", "read_predictions", "read_runs", "read_transcript_files", "read_word_list", "score",
    "sentences_in_training", "wer",
]  # fmt: skip

Texts = str | Sequence[str]


def wer(references: Texts, hypotheses: Texts, normalizer: NormalizerLike = "strict", **conventions: Any) -> float:
    """The word error rate in percent, pooled over all the clips, as jiwer gives it.

    `conventions` are `letters`, `language`, `spoken_brackets` and `equivalents`, as in `ScoringOptions`.
    """
    return _error_rate(references, hypotheses, normalizer, "wer", conventions)


def cer(references: Texts, hypotheses: Texts, normalizer: NormalizerLike = "strict", **conventions: Any) -> float:
    """The character error rate in percent. The spaces between words count."""
    return _error_rate(references, hypotheses, normalizer, "cer", conventions)


def mer(references: Texts, hypotheses: Texts, normalizer: NormalizerLike = "strict", **conventions: Any) -> float:
    """The mixed error rate in percent: characters in scripts without spaces, and words elsewhere."""
    return _error_rate(references, hypotheses, normalizer, "mer", conventions)


def _error_rate(
    references: Texts, hypotheses: Texts, normalizer: NormalizerLike, measure: str, conventions: dict[str, Any]
) -> float:
    said, written = ([texts] if isinstance(texts, str) else list(texts) for texts in (references, hypotheses))
    plain, _ = strip_tags(Predictions(said, {"hypotheses": written}))
    # A run's own normaliser has its corpus's conventions already.
    if not isinstance(normalizer, Normalizer) or normalizer in NORMALIZERS.values():
        normalizer = Conventions.of(plain.references, **conventions).normalizer(normalizer)
    said, systems = normalized(plain, normalizer)
    counts = count_errors(said, systems["hypotheses"], measure)
    if not counts.length.any():
        raise InputError("The references have no words, so there is no error rate.")
    return 100 * int(counts.errors.sum()) / int(counts.length.sum())
