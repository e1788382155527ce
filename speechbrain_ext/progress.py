"""What a run shows while it works."""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

LOG_EVERY_SECONDS = 30
NOISY_LOGGERS = ("transformers.modeling_utils", "speechbrain.utils.train_logger")

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds:02d} s" if minutes else f"{seconds} s"


@contextmanager
def progress(title: str | None, total: int | Callable[[], int]) -> Iterator[Callable[[int], None]]:
    """A bar with the time remaining, or an occasional line where the output is not a terminal. No title is silent."""
    if not title:
        yield lambda count: None
        return
    columns = TextColumn(title, markup=False), BarColumn(), MofNCompleteColumn(), "{task.fields[left]}"
    started = logged = time.monotonic()
    done, whole = 0, total if callable(total) else lambda: total
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title, total=whole(), left="")

        def advance(count: int) -> None:
            nonlocal done, logged
            done, now = done + count, time.monotonic()
            # By the mean pace, since the latest may be that of a pause for validation.
            left = f"{clock((whole() - done) * (now - started) / max(done, 1))} left"
            bar.update(task, completed=done, total=whole(), left=left)
            if not console.is_terminal and now - logged > LOG_EVERY_SECONDS and done < whole():
                say(f"  {title}: {done}/{whole()}, {left}")
                logged = now

        yield advance


def quiet_libraries() -> None:
    """Silence what is known to mean nothing here. Any other warning reaches the user."""
    import transformers

    transformers.logging.disable_progress_bar()
    # torch looks through all imported modules, and so touches SpeechBrain's stand-ins for its old ones.
    warnings.filterwarnings("ignore", r"Module 'speechbrain\.[\w.]+' was deprecated")
    for name in NOISY_LOGGERS:
        logging.getLogger(name).addFilter(_matters)


def _matters(record: logging.LogRecord) -> bool:
    message = record.getMessage()
    if "LOAD REPORT" in message:  # we use an encoder without its checkpoint's head or decoder on purpose
        return any(fault in message for fault in ("MISSING", "MISMATCH", "CONVERSION"))
    return not message.startswith("torchvision is not available")  # we log no figures
