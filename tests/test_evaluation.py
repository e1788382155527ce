import shutil

import pytest
from conftest import CTC, ROOT, WHISPER, run_experiment

from data_prep.errors import InputError


def test_no_model_or_one_of_another_recipe_fails_before_any_work(tmp_path):
    with pytest.raises(InputError, match="holds no finished model"):
        run_experiment(WHISPER, "demo", evaluate=tmp_path, corpus="nowhere")
    shutil.unpack_archive(ROOT / "tests/stored/0.1.0/ctc.tar.xz", tmp_path)
    with pytest.raises(InputError, match="the family 'ctc', and this recipe's is 'whisper'"):
        run_experiment(WHISPER, "demo", evaluate=tmp_path, corpus="nowhere")


@pytest.mark.slow
def test_two_models_keep_their_own_columns_and_none_is_tested_on_what_it_learned(toy_options, tmp_path):
    options = toy_options["FLEURS/hubert_ctc"] | {"max_steps": 1}
    for name, folds in (("one", "auto"), ("two", "auto"), ("all", 2)):
        run_experiment(CTC, "demo", **options, folds=folds, output_folder=tmp_path / name)
    options["output_folder"] = tmp_path / "out"
    with pytest.raises(InputError, match="was trained on the 5 clips that would be tested"):
        run_experiment(CTC, "demo", **options, evaluate=tmp_path / "all/model")
    results = run_experiment(CTC, "demo", **options, evaluate=f"{tmp_path}/one/model,{tmp_path}/two/model")
    assert list(results["scores"]) == [
        f"{run}_model_{search}" for run in ("one", "two") for search in ("greedy", "beam")
    ]
