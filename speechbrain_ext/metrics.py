"""Our scoring as a SpeechBrain `MetricStats`. It lives apart from `scoring`, since SpeechBrain imports torch."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, TextIO

from speechbrain.dataio.dataio import merge_char
from speechbrain.dataio.wer import print_alignments, print_wer_summary
from speechbrain.utils.data_utils import undo_padding
from speechbrain.utils.edit_distance import wer_summary
from speechbrain.utils.metric_stats import MetricStats

from speechbrain_ext.scoring import Predictions, ScoringOptions, score
from speechbrain_ext.scoring.blank import blank_rows
from speechbrain_ext.scoring.counts import align
from speechbrain_ext.text.normalizers import NormalizerLike, as_normalizer

SYSTEM = "system"


class SpeakerErrorRateStats(MetricStats):
    """Takes the place of `ErrorRateStats`, and adds a normaliser and a speaker-bootstrap interval."""

    def __init__(
        self,
        merge_tokens: bool = False,
        split_tokens: bool = False,
        space_token: str = "_",
        normalizer: NormalizerLike = "none",
        draws: int = 10_000,
        count_blank: bool = True,
    ) -> None:
        """Without `count_blank`, clips whose reference has no word are left out, as `score` leaves them out."""
        self.merge_tokens, self.split_tokens, self.space_token = merge_tokens, split_tokens, space_token
        self.normalizer, self.count_blank = as_normalizer(normalizer), count_blank
        self.options = ScoringOptions(["none"], draws=draws, count_blank=True)
        self.clear()

    def clear(self) -> None:
        super().clear()
        self.references: list[str] = []
        self.hypotheses: list[str] = []
        self.speakers: list[str] = []

    def append(
        self,
        ids: Sequence[str],
        predict: Any,
        target: Any,
        predict_len: Any = None,
        target_len: Any = None,
        ind2lab: Callable[[Any], Any] | None = None,
        speakers: Sequence[str] = (),
    ) -> None:
        """Each transcript is a string, a list of words, or a row of labels with its relative length."""
        said, written = self._texts(target, target_len, ind2lab), self._texts(predict, predict_len, ind2lab)
        references, hypotheses = self.normalizer.column(said), self.normalizer.column(written, said)
        counted = self.count_blank | ~blank_rows(said, references)
        self.ids.extend(compress(ids, counted))
        self.hypotheses += compress(self._tokens(hypotheses), counted)
        self.references += compress(self._tokens(references), counted)
        self.speakers += compress(map(str, speakers), counted)
        self.summary: dict[str, Any] = {}

    def summarize(self, field: str | None = None) -> Any:
        """The fields of `ErrorRateStats`, and `ci`."""
        results = score(Predictions(self.references, {SYSTEM: self.hypotheses}, self.speakers), self.options).results
        (scores,) = results["scores"][SYSTEM].values()
        self.scores = _details(self.ids, self.references, self.hypotheses)
        self.summary = {**wer_summary(self.scores), "WER": scores["wer"], "error_rate": scores["wer"]}
        self.summary["ci"] = scores["ci"]
        return self.summary[field] if field else self.summary

    def write_stats(self, filestream: TextIO, verbose: bool = False) -> None:
        """SpeechBrain's `wer.txt`."""
        print_wer_summary(self.summary or self.summarize(), filestream)
        print_alignments(self.scores, filestream)

    def _texts(self, rows: Any, lengths: Any, ind2lab: Callable[[Any], Any] | None) -> list[str]:
        rows = rows if lengths is None else undo_padding(rows, lengths)
        rows = rows if ind2lab is None else ind2lab(rows)
        rows = [row.tolist() if hasattr(row, "tolist") else row for row in rows]
        rows = merge_char(rows, self.space_token) if self.merge_tokens else rows
        return [row if isinstance(row, str) else " ".join(map(str, row)) for row in rows]

    def _tokens(self, texts: list[str]) -> list[str]:
        """With spaces between the tokens that are counted."""
        return [" ".join(text.replace(" ", self.space_token)) for text in texts] if self.split_tokens else texts


def _details(ids: list[str], references: list[str], hypotheses: list[str]) -> list[dict[str, Any]]:
    details = []
    for key, said, written in zip(ids, map(str.split, references), map(str.split, hypotheses), strict=True):
        alignment = [
            ("I" if i is None else "D" if j is None else "=" if said[i] == written[j] else "S", i, j)
            for i, j in align(said, written)
        ]
        kinds = [kind for kind, _, _ in alignment]
        errors = len(kinds) - kinds.count("=")
        details.append({
            "key": key, "scored": True, "hyp_absent": False, "hyp_empty": not written,
            "num_edits": errors, "num_ref_tokens": len(said), "WER": 100 * errors / max(len(said), 1),
            "insertions": kinds.count("I"), "deletions": kinds.count("D"), "substitutions": kinds.count("S"),
            "alignment": alignment, "ref_tokens": said, "hyp_tokens": written,
        })  # fmt: skip
    return details
