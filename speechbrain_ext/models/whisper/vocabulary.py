"""Text to Whisper's tokens and back. Training and decoding take their prefix from here alone."""

from typing import Any

from tokenizers import Tokenizer

from data_prep.errors import InputError
from data_prep.tags import languages_among
from speechbrain_ext.decoding.token_search import SpanGrammar
from speechbrain_ext.text.languages import language_key

MULTILINGUAL_VOCABULARY = 51865
STAND_IN_LANGUAGE = "en"


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, model: Any) -> None:
        self.tokenizer, tokenizer.encode_special_tokens = tokenizer, True
        self.ids: dict[str, int] = {token.content: id for id, token in tokenizer.get_added_tokens_decoder().items()}
        self.end = self.ids["<|endoftext|>"]
        self.multilingual = model.config.vocab_size >= MULTILINGUAL_VOCABULARY
        self.generation = model.generation_config
        tags = getattr(self.generation, "tag_tokens", self.ids)  # its base model may have had others
        self.languages = languages_among(tags)
        self.grammar = SpanGrammar.of({token.strip(): self.ids[token] for token in tags}, self.end)

    @property
    def never(self) -> list[int]:
        return list(self.generation.suppress_tokens or [])

    @property
    def never_first(self) -> list[int]:
        return list(self.generation.begin_suppress_tokens or [])

    def has_token_for(self, language: str) -> bool:
        return f"<|{self._code(language)}|>" in self.ids

    def language_code(self, language: str) -> str:
        """Whisper's code for a language's name or code, or the stand-in's where it has no token."""
        code = self._code(language)
        if not self.multilingual and code != "en":
            raise InputError(f"This model knows English only. For '{language}', pass a multilingual --base_model.")
        return code if self.has_token_for(code) else STAND_IN_LANGUAGE

    def caveats(self, language: str) -> list[str]:
        if self.language_code(language) == self._code(language):
            return []
        return [
            f"Whisper has no token for the language '{language}', so '{STAND_IN_LANGUAGE}' stands in for it. "
            "A related language as --language may do better."
        ]

    def prefix(self, language: str) -> list[int]:
        code = self.language_code(language)
        task = [code, "transcribe"] if self.multilingual else []
        return [self.ids[f"<|{name}|>"] for name in ("startoftranscript", *task, "notimestamps")]

    def encode(self, text: str) -> list[int]:
        """A transcript's tokens and the end token. Text that looks like a control token stays text."""
        if not self.tokenizer.encode_special_tokens:  # setting it would fail while another thread encodes
            self.tokenizer.encode_special_tokens = True
        return [*self.tokenizer.encode(text, add_special_tokens=False).ids, self.end]

    def decode(self, tokens: list[int]) -> str:
        return self.tokenizer.decode([token for token in tokens if token < self.end], False).strip()

    def _code(self, language: str) -> str:
        name = language_key(language)
        if f"<|{name}|>" in self.ids:
            return name
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE  # it takes seconds

        return TO_LANGUAGE_CODE.get(name, name)
