"""What the user is told when a pretrained model does not load."""

from collections.abc import Iterator
from contextlib import contextmanager

from data_prep.errors import InputError


@contextmanager
def loading(source: str, option: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not load the model '{source}'. Check the name and the connection, "
            f"or pass a folder that holds the model as {option}."
        ) from error
