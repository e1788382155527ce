"""Transcripts as a model is taught to write them."""

import re


def as_whisper_writes(text: str) -> str:
    """With Whisper's leading space, and in sentence case if it came in capitals. Other text is unchanged."""
    text = text.strip()
    if text.isupper():
        text = re.sub(r"\bi\b", "I", text.capitalize())
    return f" {text}"
