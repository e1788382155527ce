"""A speech encoder, a projector, and a causal language model that writes the transcript."""

import json
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from data_prep.audio import SAMPLE_RATE
from data_prep.files import read_json, write_text
from data_prep.tags import tags_of
from speechbrain_ext.decoding.token_search import SpanGrammar
from speechbrain_ext.models.encoders.encoder import SpeechEncoder
from speechbrain_ext.models.encoders.loading import load_encoder
from speechbrain_ext.models.heads import carry_over
from speechbrain_ext.models.lora import add_lora, merge_lora
from speechbrain_ext.models.speech_llm.projector import Projector
from speechbrain_ext.models.tensors import Seeds, pad_to_multiple
from speechbrain_ext.storage.hub import load_whole, loading
from speechbrain_ext.storage.integrity import check_model

MAX_TOKENS = 448
AS_TEXT = {"add_special_tokens": False, "split_special_tokens": True}


class LLMVocabulary:
    """The tokenizer's own tokens, then ours from the id `size` on: the start of the text, and the tags."""

    def __init__(self, source: str, languages: Sequence[str]) -> None:
        with loading(source, "--llm"):
            tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
            size = AutoConfig.from_pretrained(source, trust_remote_code=False).get_text_config().vocab_size
        self.encoding = Lock()  # the tokenizer changes its own settings at each call
        self.tokenizer, self.size, self.languages = tokenizer, size, list(languages)
        self.start, self.end = size, tokenizer.eos_token_id
        self.tags = {tag: id for id, tag in enumerate(tags_of(languages), size + 1)}
        self.grammar = SpanGrammar.of(self.tags, self.end)
        self.never = sorted({*tokenizer.all_special_ids, *range(len(tokenizer), size), self.start} - {self.end})
        self.never_first: list[int] = []

    def prefix(self, language: str) -> list[int]:
        return [self.start]

    def encode(self, text: str) -> list[int]:
        tokens = []
        for part in re.split(f"({'|'.join(map(re.escape, self.tags))})", text) if self.tags else [text]:
            if part in self.tags:
                tokens.append(self.tags[part])
            elif part.strip():
                with self.encoding:
                    tokens += self.tokenizer.encode(f" {part.strip()}", **AS_TEXT)
        return [*tokens, self.end]

    def decode(self, tokens: list[int]) -> str:
        names = list(self.tags)
        parts = (
            " ".join(names[token - self.size - 1] for token in run) if are_tags else self.tokenizer.decode(list(run))
            for are_tags, run in groupby((token for token in tokens if token != self.end), self.size.__lt__)
        )
        return " ".join(" ".join(parts).split())


class SpeechLLM(nn.Module):
    """The language model reads our start token, the projector's vectors and that token again, then writes the text.

    A pretrained model that meets a token a second time expects what followed it the first time.

    `tokens` are those that the projector can spot: those of the training text.
    """

    max_samples = 30 * SAMPLE_RATE

    def __init__(
        self, encoder: SpeechEncoder, text_model: tuple[Any, LLMVocabulary], stack: int, tokens: Sequence[int]
    ) -> None:
        super().__init__()
        llm, vocabulary = text_model
        self.encoder, self.llm, self.vocabulary = encoder, llm, vocabulary
        embeddings = llm.get_input_embeddings().weight.detach()
        room = llm.config.max_position_embeddings - encoder.count_frames(self.max_samples) // stack - 2
        self.max_tokens: int = min(MAX_TOKENS, room)
        self.projector = Projector(encoder.width, embeddings.shape[1], stack, tokens)
        spellings = [vocabulary.tokenizer.encode(text, add_special_tokens=False) for text in ("\n", *vocabulary.tags)]
        self.read = nn.Embedding.from_pretrained(
            torch.stack([embeddings[ids].mean(0) for ids in spellings]), freeze=False
        )
        self.write = nn.Linear(embeddings.shape[1], len(spellings))

    @property
    def head(self) -> nn.Module:
        return nn.ModuleDict({"projector": self.projector, "read": self.read, "write": self.write})

    def forward(
        self, inputs: list[Tensor], targets: list[list[int]] | None = None, seeds: Seeds = None
    ) -> tuple[list[Tensor], Tensor | None]:
        """From what the encoder's frozen part gives: the projector's log-probabilities, and logits for any targets."""
        prompts, spotted = self.prompts(inputs, seeds)
        return spotted, self.read_targets(prompts, targets) if targets else None

    def prompts(self, inputs: list[Tensor], seeds: Seeds = None) -> tuple[list[Tensor], list[Tensor]]:
        vectors, spotted = self.projector(self.encoder(inputs, seeds), self.llm.get_input_embeddings().weight, seeds)
        return [torch.cat([self.read.weight[:1], clip]) for clip in vectors], spotted

    def embed(self, tokens: list[int]) -> Tensor:
        ids, size = torch.tensor(tokens, device=self.llm.device), self.vocabulary.size
        ours = self.read((ids - size).clamp(min=0))
        return torch.where((ids >= size)[:, None], ours, self.llm.get_input_embeddings()(ids.clamp(max=size - 1)))

    def logits(self, states: Tensor) -> Tensor:
        return torch.cat([self.llm.get_output_embeddings()(states), self.write(states)], dim=-1)

    def read_targets(self, prompts: list[Tensor], targets: list[list[int]]) -> Tensor:
        """Logits for the target tokens alone, one clip's after another's."""
        texts = (self.embed([self.vocabulary.start, *target[:-1]]) for target in targets)
        rows = [torch.cat(parts) for parts in zip(prompts, texts, strict=True)]
        padded = pad_to_multiple(
            pad_sequence(rows, batch_first=True), 8, dim=1
        )  # causal attention never sees what follows
        states = self.llm.base_model(inputs_embeds=padded, use_cache=False).last_hidden_state
        wanted = [clip[: len(row)][-len(target) :] for clip, row, target in zip(states, rows, targets, strict=True)]
        return self.logits(torch.cat(wanted))

    def start_decoding(self, waves: list[Tensor]) -> LLMPass:
        return LLMPass(self, self.prompts(self.encoder.frozen_part(waves))[0])

    def start_from(self, folder: Path) -> None:
        """An earlier model's projector and tags, as far as they fit."""
        labels = ([None, *tokens] for tokens in (read_json(folder / "head.json")["tokens"], self.projector.tokens))
        carry_over(self.head, load_file(folder / "head.safetensors"), *labels)

    def save(self, folder: Path) -> None:
        """LoRA is merged for good."""
        merge_lora(self.llm)
        self.encoder.save(folder / "encoder")
        self.llm.save_pretrained(folder / "llm")
        self.vocabulary.tokenizer.save_pretrained(folder / "llm")
        save_file(self.head.state_dict(), folder / "head.safetensors")
        projector = {"stack": self.projector.stack, "tokens": self.projector.tokens}
        write_text(folder / "head.json", json.dumps({"languages": self.vocabulary.languages, **projector}))

    @classmethod
    def load(cls, folder: Path, fold_padding: bool = True) -> SpeechLLM:
        check_model(folder)
        settings = read_json(folder / "head.json")
        text_model = load_llm(str(folder / "llm"), settings.pop("languages"))
        model = cls(load_encoder(str(folder / "encoder"), fold_padding=fold_padding), text_model, **settings)
        model.head.load_state_dict(load_file(folder / "head.safetensors"))
        return model.eval()


class LLMPass:
    """The language model at work on one batch. Rows are padded on the left, and each counts its own positions."""

    def __init__(self, model: SpeechLLM, prompts: list[Tensor]) -> None:
        self.model, self.cache = model, None
        self.unread = pad_sequence(prompts, batch_first=True, padding_side="left")
        ones = [torch.ones(len(clip), dtype=torch.long, device=clip.device) for clip in prompts]
        self.mask = pad_sequence(ones, batch_first=True, padding_side="left")

    def step(self, tokens: list[list[int]]) -> Tensor:
        inputs = self.model.embed([token for (token,) in tokens])[:, None]
        inputs = torch.cat([self.unread, inputs], dim=1) if self.cache is None else inputs
        self.mask = nn.functional.pad(self.mask, (0, 1), value=1)
        positions = (self.mask.cumsum(1) - 1).clamp(min=0)[:, -inputs.shape[1] :]
        output = self.model.llm.base_model(
            inputs_embeds=inputs,
            attention_mask=self.mask,
            position_ids=positions,
            cache=self.cache,
            use_cache=True,
        )
        self.cache = output.cache
        return self.model.logits(output.last_hidden_state[:, -1])

    def keep(self, clips: list[int], rows: list[int]) -> None:
        assert self.cache is not None
        self.mask = self.mask[rows]
        self.cache.reorder_cache(torch.tensor(rows, device=self.mask.device))


def load_llm(
    source: str, languages: Sequence[str], lora_rank: int = 0, gradient_checkpointing: bool = False
) -> tuple[Any, LLMVocabulary]:
    """A causal language model, frozen but for its adapters, and its vocabulary with these languages' tags."""
    with loading(source, "--llm"):
        llm = load_whole(AutoModelForCausalLM, source)
    llm.requires_grad_(False)
    if gradient_checkpointing:
        llm.activation_checkpointing_enable()
    if lora_rank:
        add_lora(llm, lora_rank)
    return llm, LLMVocabulary(source, languages)
