"""Low-rank adapters, by peft."""

from typing import Any


def add_lora(model: Any, rank: int, layers: list[str] | str) -> Any:
    """The same model, with only its new adapters left to learn."""
    from peft import LoraConfig, get_peft_model  # slow to import, and few runs need it

    return get_peft_model(model, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=layers)).get_base_model()


def merge_lora(model: Any) -> None:
    """In place and for good, so that it saves as a plain checkpoint."""
    for name, module in list(model.named_modules()):
        if hasattr(module, "lora_A"):
            module.merge()
            model.set_submodule(name, module.get_base_layer())
