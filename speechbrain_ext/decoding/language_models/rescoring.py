"""Score whole hypotheses with a causal language model from the Hugging Face Hub."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from data_prep.errors import InputError
from speechbrain_ext.hardware import device_fault
from speechbrain_ext.storage.hub import load_whole
from speechbrain_ext.storage.integrity import check_model

TOKENS_AT_ONCE = 512  # each has a logit for every word of the vocabulary


class Rescorer:
    def __init__(self, source: str) -> None:
        """`source` is a name on the Hub or a folder."""
        advice = "Give as rescorer a causal language model with safetensors weights, such as distilbert/distilgpt2."
        try:
            config = AutoConfig.from_pretrained(source, trust_remote_code=False)
            # A masked model would load too, and read each word before it predicts it.
            if MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.get(config.model_type) not in (config.architectures or []):
                raise InputError(f"'{source}' is not a causal language model. {advice}")
            check_model(source)
            self.tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
            self.model = load_whole(AutoModelForCausalLM, source, use_safetensors=True).eval()
        except (OSError, ValueError) as error:
            raise InputError(f"Could not load '{source}'. Check the name and the connection. {advice}") from error
        self.end = self.tokenizer.eos_token_id
        if self.end is None:
            raise InputError(f"The tokenizer of '{source}' has no end-of-text token. {advice}")
        self.start = self.end if self.tokenizer.bos_token_id is None else self.tokenizer.bos_token_id
        self.window = min(getattr(config, "max_position_embeddings", TOKENS_AT_ONCE), TOKENS_AT_ONCE)

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)

    def log_probabilities(self, texts: Sequence[str]) -> list[float]:
        self.model.to("cpu" if device_fault("cuda") else "cuda")
        totals = dict.fromkeys(texts, 0.0)
        pieces = sorted(((text, piece) for text in totals for piece in self._pieces(text)), key=lambda p: -len(p[1]))
        done = 0
        while done < len(pieces):
            batch = pieces[done : done + max(1, TOKENS_AT_ONCE // len(pieces[done][1]))]
            for (text, _), logp in zip(batch, self._score([piece for _, piece in batch]), strict=True):
                totals[text] += logp
            done += len(batch)
        return [totals[text] for text in texts]

    def _pieces(self, text: str) -> Iterator[list[int]]:
        """Windows that share one token, so that each token is predicted once."""
        words = self.tokenizer.encode(text.lower() if text.isupper() else text, add_special_tokens=False, verbose=False)
        tokens = [self.start, *words, self.end]
        return (tokens[start : start + self.window + 1] for start in range(0, len(tokens) - 1, self.window))

    @torch.inference_mode()
    def _score(self, pieces: list[list[int]]) -> list[float]:
        """Padding goes on the right, where no real token of a causal model sees it."""
        tokens = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, pieces)), batch_first=True, padding_value=-100)
        inputs, targets = tokens[:, :-1].to(self.model.device), tokens[:, 1:].to(self.model.device)
        logits = self.model(inputs.clamp(min=0), attention_mask=inputs >= 0, use_cache=False).logits
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), reduction="none")
        return (-losses.view_as(targets).sum(1)).tolist()
