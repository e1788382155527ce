import pytest
import torch
import transformers
from conftest import small_random_whisper
from torch.nn.functional import cross_entropy

from data_prep.errors import InputError
from speechbrain_ext.models.whisper.attention import Packing, attend_one_by_one, attend_padded
from speechbrain_ext.models.whisper.folding import Folding
from speechbrain_ext.models.whisper.loading import load_whisper

TEXTS = [" One.", " A longer sentence than the first.", " Two words", " Four."]


def our_loss(whisper, waves):
    targets = [whisper.vocabulary.encode(text) for text in TEXTS[: len(waves)]]
    logits = whisper(waves, whisper.vocabulary.prefix("en"), targets)
    return cross_entropy(logits.float(), torch.tensor([token for target in targets for token in target]))


def features(whisper, waves):
    return whisper.processor([wave.numpy() for wave in waves], sampling_rate=16000, return_tensors="pt").input_features


def gradients(whisper):
    found = {name: weight.grad for name, weight in whisper.model.named_parameters() if weight.requires_grad}
    whisper.zero_grad()
    return found


@pytest.mark.parametrize("samples", [1, 300, 8960, 8961, 40_000, 478_500, 479_999, 480_000])
def test_exact_encoder_equals_transformers_at_any_length(random_whisper, samples):
    whisper = load_whisper(random_whisper, fold_padding=False)
    wave = 0.1 * torch.randn(samples, generator=torch.Generator().manual_seed(0))
    expected = whisper.model.model.encoder(features(whisper, [wave])).last_hidden_state
    torch.testing.assert_close(whisper.encode([wave]).states[:, :1500], expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("checkpointing", [False, True])
def test_exact_loss_and_gradients_equal_transformers(random_whisper, waves, checkpointing):
    whisper = load_whisper(random_whisper, fold_padding=False, gradient_checkpointing=checkpointing).train()
    loss = our_loss(whisper, waves)
    loss.backward()
    ours = gradients(whisper)

    prefix = whisper.vocabulary.prefix("en")
    rows = [torch.tensor(prefix + whisper.vocabulary.encode(text)) for text in TEXTS]
    tokens = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    logits = whisper.model(features(whisper, waves), decoder_input_ids=tokens[:, :-1].clamp(min=0)).logits
    expected = cross_entropy(logits[:, len(prefix) - 1 :].flatten(0, 1), tokens[:, len(prefix) :].flatten())
    expected.backward()
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(ours, gradients(whisper), atol=1e-4, rtol=1e-2)


def test_folding_is_exact_where_the_padding_is_all_alike(random_whisper, waves):
    """Without position embeddings each stand-in equals those it stands for, so only a wrong bias can differ."""
    folded, padded = (load_whisper(random_whisper, fold_padding=False) for _ in range(2))
    distances = (torch.arange(130, 1500)[:, None] - torch.tensor([600, 900, 1499])).abs() * torch.tensor([1, 1, 1e4])
    folded.folding = Folding(torch.tensor([600, 900, 1499]), distances, torch.zeros(1, 3, 32))
    for whisper in (folded, padded):
        whisper.model.model.encoder.embed_positions.weight.zero_()
    assert folded.encode(waves).states.shape[1] < 500
    torch.testing.assert_close(our_loss(folded, waves), our_loss(padded, waves), atol=1e-4, rtol=0)


@pytest.mark.parametrize("fold_padding", [True, False])
def test_bf16_gradients_agree_with_fp32(random_whisper, waves, fold_padding):
    whisper, found = load_whisper(random_whisper, fold_padding), []
    for enabled in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled):
            loss = our_loss(whisper, waves[:2])
        loss.backward()
        found.append(torch.cat([gradient.flatten() for gradient in gradients(whisper).values()]))
    assert torch.cosine_similarity(*found, dim=0) > 0.99


def test_the_gpu_route_of_attention_equals_the_cpu_route():
    packing, inputs = Packing([5, 9, 2], torch.rand(16)), [torch.randn(20, 8) for _ in range(3)]
    torch.testing.assert_close(attend_padded(inputs, 2, packing), attend_one_by_one(inputs, 2, packing))


def test_features_are_augmented_inside_the_speech_alone_and_by_each_clips_seed(random_whisper, waves):
    whisper, seen = load_whisper(random_whisper), []
    whisper.fea_augment = lambda mel, lengths: (mel + torch.rand(()), lengths)
    whisper.model.model.encoder.conv1.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    for order, seeds in (([0, 1], None), ([0, 1], "ab"), ([1, 0], "ba")):
        whisper.encode([waves[index] for index in order], seeds)
    (plain, varied, swapped), frames = seen, len(waves[1]) // 160
    assert (varied > plain)[1, :, :frames].all() and torch.equal(varied[1, :, frames:], plain[1, :, frames:])
    assert torch.equal(varied, swapped.flip(0))


def test_a_wave_over_30_seconds_is_never_trimmed(random_whisper):
    with pytest.raises(ValueError, match="at most"):
        load_whisper(random_whisper).encode([torch.zeros(480_001)])


@pytest.mark.parametrize(
    ("source", "language", "expected"),
    [
        ("openai/whisper-tiny", "en", "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"),
        ("openai/whisper-tiny", "Swahili", "<|startoftranscript|><|sw|><|transcribe|><|notimestamps|>"),
        ("openai/whisper-tiny", "quechua", "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"),
        ("openai/whisper-tiny.en", "en", "<|startoftranscript|><|notimestamps|>"),
    ],
)
def test_one_prefix_serves_training_our_decoding_and_stock_decoding(tmp_path, waves, source, language, expected):
    from speechbrain_ext.decoding.transcriber import Transcriber

    whisper = load_whisper(small_random_whisper(source, tmp_path / "base"))
    tokenizer, prefix = whisper.processor.tokenizer, whisper.vocabulary.prefix(language)
    assert "".join(tokenizer.convert_ids_to_tokens(prefix)) == expected
    assert bool(whisper.vocabulary.caveats(language)) == (language == "quechua")
    assert [token for token in whisper.vocabulary.encode(" a <|en|> b") if token in tokenizer.all_special_ids] == [
        tokenizer.eos_token_id
    ]

    read = []
    start = whisper.start_decoding

    def spy(batch):
        decoder = start(batch)
        step = decoder.step
        decoder.step = lambda tokens: read.append(tokens) or step(tokens)
        return decoder

    whisper.start_decoding = spy
    Transcriber(max_new_tokens=2)(whisper, waves[:1], language)
    assert read[0] == [prefix]

    whisper.save(tmp_path / "saved", language)
    stock = transformers.WhisperForConditionalGeneration.from_pretrained(tmp_path / "saved")
    stock.model.decoder.embed_tokens.register_forward_pre_hook(lambda _, inputs: read.append(inputs[0].tolist()))
    read.clear()
    stock.generate(features(whisper, waves[:1]), max_new_tokens=1)
    assert read[0] == [prefix]


def test_an_english_only_model_refuses_another_language(tmp_path):
    whisper = load_whisper(small_random_whisper("openai/whisper-tiny.en", tmp_path))
    with pytest.raises(InputError, match="English only"):
        whisper.vocabulary.prefix("yo")


def lora_whisper(source):
    whisper = load_whisper(source, False, lora_rank=2, gradient_checkpointing=True)
    torch.manual_seed(0)
    for name, weight in whisper.named_parameters():
        if "lora_" in name:
            torch.nn.init.normal_(weight, std=0.1)
    return whisper


@pytest.mark.parametrize("bf16", [False, True])
def test_every_adapter_gets_a_gradient_with_checkpointing(random_whisper, waves, bf16):
    whisper = lora_whisper(random_whisper).train()
    with torch.autocast("cpu", torch.bfloat16, bf16):
        loss = our_loss(whisper, waves)
    loss.backward()
    found = gradients(whisper)
    assert len(found) == 2 * 2 * (6 + 10)
    assert all("lora_" in name and gradient.abs().sum() > 0 for name, gradient in found.items())


def test_lora_is_merged_into_a_plain_model(random_whisper, waves, tmp_path):
    whisper = lora_whisper(random_whisper)
    tuned = our_loss(whisper, waves)
    whisper.save(tmp_path, "en")
    assert not list(tmp_path.glob("adapter*"))
    assert abs(tuned - our_loss(load_whisper(random_whisper, False), waves)) > 0.01
    torch.testing.assert_close(our_loss(load_whisper(str(tmp_path), False), waves), tuned)
