"""Searches and language models. Nothing here knows a model family."""
