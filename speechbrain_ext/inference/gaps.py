"""How speech that got no words is shown to the user."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from data_prep.counting import counted
from data_prep.readers.annotations import GAP_CUE
from speechbrain_ext.inference.phrases import one_line
from speechbrain_ext.text.transcript import Gap, Transcript

NAMED_IN_A_RECORDING, NAMED_IN_A_RUN = 5, 50
FOREIGN_ADVICE = "To have speech in another language written, pass --language NAME or --language auto."


def gap_record(gap: Gap) -> dict[str, Any]:
    return {"start": round(gap.start, 3), "end": round(gap.end, 3), "reason": gap.reason}


def gap_label(gap: Gap) -> str:
    """In brackets, so that neither a reader nor `prepare` takes it for what was said."""
    return f"{GAP_CUE} {one_line(gap.reason)}]"


def gap_in_words(gap: Gap) -> str:
    return f"{_clock(gap.start)} to {_clock(gap.end)}, {one_line(gap.reason)}"


def _clock(seconds: float) -> str:
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02d}" if hours else str(minutes)) + f":{tenths / 10:04.1f}"


@dataclass
class GapLog:
    """It names the first gaps of a run, and counts them all."""

    say: Callable[[str], object]
    count: int = 0
    named: int = 0
    recordings: int = 0
    seconds: float = 0.0
    has_advised: bool = False

    def add(self, name: str, transcript: Transcript) -> None:
        from speechbrain_ext.inference.draft import FOREIGN  # it imports torch, which the formats do without

        if not (gaps := transcript.gaps):
            return
        shown = gaps[: min(NAMED_IN_A_RECORDING, NAMED_IN_A_RUN - self.named)]
        for gap in shown:
            self.say(f"{name}: no words for {gap_in_words(gap)}.")
        if shown and len(shown) < len(gaps):
            self.say(f"{name}: no words for {counted(len(gaps) - len(shown), 'more passage')}.")
        if not self.has_advised and any(gap.reason == FOREIGN for gap in gaps):
            self.say(FOREIGN_ADVICE)
            self.has_advised = True
        self.count, self.named, self.recordings = self.count + len(gaps), self.named + len(shown), self.recordings + 1
        self.seconds += sum(gap.end - gap.start for gap in gaps)

    def sum_up(self) -> None:
        if self.count > self.named:
            self.say(
                f"In all, {counted(self.count, 'passage')} of speech in {counted(self.recordings, 'recording')} got no "
                f"words ({self.seconds:,.0f} s). Every format but txt lists them."
            )
