"""Whisper with its padding folded."""
