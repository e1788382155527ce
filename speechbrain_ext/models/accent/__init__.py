"""A frozen Whisper whose decoder is conditioned on an accent, and the classifier that tells the accent."""
