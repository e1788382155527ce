import shutil

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from data_prep.errors import InputError
from speechbrain_ext.inference import Recognizer
from speechbrain_ext.models.encoders.loading import load_encoder
from speechbrain_ext.models.whisper import calibration
from speechbrain_ext.models.whisper.calibration import FidelityCheck, calibrate
from speechbrain_ext.models.whisper.encoder import frames_needed
from speechbrain_ext.models.whisper.folding import MARGIN, Folding, speech_positions
from speechbrain_ext.models.whisper.loading import load_whisper
from speechbrain_ext.models.whisper.stand_ins import PaddedWindow

TINY = "openai/whisper-tiny"


@pytest.fixture(scope="module")
def tiny():
    return load_whisper(TINY)


@given(st.integers(1, 480_000), st.sets(st.integers(130, 1499), min_size=1, max_size=40))
def test_a_plan_keeps_the_speech_and_accounts_for_every_position_once(samples, chosen):
    stand_ins = torch.tensor(sorted(chosen))
    distances = (torch.arange(130, 1500)[:, None] - stand_ins).abs().float()
    plan = Folding(stand_ins, distances, stand_ins[None, :, None].float()).plan(samples, 1500)
    speech = speech_positions(samples)
    assert plan.counts.sum() == 1500
    assert plan.positions[:speech].tolist() == list(range(speech)) and (plan.counts[:speech] == 1).all()
    assert len(plan.positions.unique()) == len(plan.positions)
    if plan.corrections is not None:
        assert len(plan.positions) < max(130, speech + MARGIN) + len(chosen) + 16
        assert plan.corrections.flatten().tolist() == plan.positions[-plan.corrections.shape[1] :].tolist()


@torch.no_grad()
def test_folded_tokens_are_close_to_padded_ones_and_the_corrections_make_them_so(tiny, waves):
    uncorrected = Folding(tiny.folding.stand_ins, tiny.folding.distances, 0 * tiny.folding.corrections)
    assert len(tiny.folding.stand_ins) <= 64
    for wave in waves[1:3]:
        check = FidelityCheck(tiny, wave)
        divergence, without = (check.errors(check.encode(folding))[1] for folding in (tiny.folding, uncorrected))
        assert divergence < calibration.MOST_DIVERGENCE and divergence < without / 3


@torch.no_grad()
def test_an_attention_sink_is_found_wherever_it_lies_and_stands_only_for_itself(random_whisper, waves):
    whisper = load_whisper(random_whisper, fold_padding=False)
    encoder, direction = whisper.model.get_encoder(), torch.eye(32)[0] - torch.eye(32)[1]
    encoder.embed_positions.weight[777] = 1000 * direction
    for layer in encoder.layers:
        layer.self_attn.k_proj.weight.copy_(torch.ones(32, 1) * direction / 8)
        layer.self_attn.q_proj.weight.zero_()
        layer.self_attn.q_proj.bias.fill_(2)
    wave = waves[1]
    folding = PaddedWindow(encoder, whisper.log_mel([wave], frames_needed(len(wave), 1500)), len(wave)).folding(1, 8)
    plan = folding.plan(len(wave), 1500)
    assert plan.counts[plan.positions == 777].tolist() == [1]


def test_a_model_that_strays_gets_more_stand_ins_or_none(random_whisper, monkeypatch):
    whisper, tried = load_whisper(random_whisper, fold_padding=False), []
    monkeypatch.setattr(calibration, "STAND_IN_COUNTS", ((0, 4), (0, 16), (0, 32)))
    monkeypatch.setattr(
        FidelityCheck, "encode", lambda self, f, real=FidelityCheck.encode: tried.append(f) or real(self, f)
    )
    monkeypatch.setattr(FidelityCheck, "errors", lambda self, folded: (0.0, float(len(tried[-1].stand_ins) < 16)))
    assert len(calibration.faithful_folding(whisper).stand_ins) == 16
    monkeypatch.undo()
    monkeypatch.setattr(calibration, "STAND_IN_COUNTS", ((0, 4),))
    monkeypatch.setattr(calibration, "MOST_DIVERGENCE", 1e-9)
    assert calibration.faithful_folding(whisper) is None


def test_weights_are_calibrated_once_whichever_way_they_are_opened(random_whisper, tmp_path, monkeypatch):
    monkeypatch.setenv("MANYVOICES_CACHE", str(tmp_path))
    monkeypatch.setattr(calibration, "MOST_DIVERGENCE", 99)
    monkeypatch.setattr(calibration, "MOST_ENCODING_ERROR", 99)
    calls, real = [], calibration.faithful_folding
    monkeypatch.setattr(calibration, "faithful_folding", lambda network: calls.append(1) or real(network))
    whisper = load_whisper(random_whisper)
    opened = Recognizer.from_hparams(random_whisper).backend.whisper
    assert len(calls) == 1 and opened.folding.corrections.equal(whisper.folding.corrections)
    assert load_encoder(random_whisper).folded.folding.stand_ins.equal(whisper.folding.stand_ins)

    calls.clear()
    with torch.no_grad():
        whisper.model.get_encoder().layers[0].fc1.weight.mul_(1.5)
    calibrate(whisper)
    assert len(calls) == 1 and not opened.folding.corrections.equal(whisper.folding.corrections)
    for file in (tmp_path / "folding").iterdir():
        file.write_bytes(file.read_bytes()[:200])
    calibrate(whisper)
    assert len(calls) == 2


def test_with_folding_off_it_writes_what_transformers_does(waves):
    recognizer = Recognizer.from_hparams(TINY, precision="fp32", fold_padding=False)
    processor = transformers.WhisperProcessor.from_pretrained(TINY)
    features = processor(waves[0].numpy(), sampling_rate=16000, return_tensors="pt")
    tokens = transformers.WhisperForConditionalGeneration.from_pretrained(TINY).generate(**features, language="en")
    assert recognizer.backend.whisper.folding is None
    assert recognizer.transcribe_batch(waves[:1])[0] == [processor.decode(tokens[0], skip_special_tokens=True).strip()]


@pytest.mark.parametrize("lost", ["layers.1.", "layers.0.fc1.bias"])
def test_a_checkpoint_that_lacks_weights_is_refused(random_whisper, random_hubert, tmp_path, lost):
    for source, openers in (
        (random_whisper, [load_whisper, load_encoder, Recognizer.from_hparams]),
        (random_hubert, [load_encoder] * (lost == "layers.1.")),
    ):
        folder = shutil.copytree(source, tmp_path / str(len(openers)))
        weights = load_file(folder / "model.safetensors")
        save_file({k: v.clone() for k, v in weights.items() if lost not in k}, folder / "model.safetensors")
        for opener in openers:
            with pytest.raises(InputError, match=r"lacks \d+ weight"):
                opener(str(folder))
