"""The error that a user can fix."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

SHOWN_PROBLEMS = 50


class InputError(Exception):
    """Its message names the cause and the fix, and commands print it with no traceback."""


def refuse(heading: str, problems: Sequence[str]) -> None:
    """Raise one error that lists the problems, if there are any."""
    if problems:
        more = [f"and {len(problems) - SHOWN_PROBLEMS} more"] if len(problems) > SHOWN_PROBLEMS else []
        raise InputError("\n  ".join([heading, *problems[:SHOWN_PROBLEMS], *more]))


@contextmanager
def exit_on_user_errors() -> Iterator[None]:
    """For a command's main function."""
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Stopped.")
