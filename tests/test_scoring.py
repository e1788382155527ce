import functools
import io
import random

import jiwer
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from speechbrain.utils.metric_stats import ErrorRateStats

from benchmarks.interval_coverage import INEQUALITY, coverage
from data_prep.errors import InputError
from speechbrain_ext.scoring import Feature, Predictions, ScoringOptions, read_features, score, wer
from speechbrain_ext.scoring.bootstrap import Bootstrap
from speechbrain_ext.scoring.comparisons import judge
from speechbrain_ext.scoring.counts import align, count_errors
from speechbrain_ext.scoring.results import score_standard_english

sentences = st.lists(st.sampled_from(["a", "b", "ab", "é"]), max_size=8).map(" ".join)


def results(references, hypotheses, speakers=(), columns=None, **options):
    systems = hypotheses if isinstance(hypotheses, dict) else {"x": hypotheses}
    return score(Predictions(references, systems, speakers, columns or {}), ScoringOptions(**options)).results


@functools.cache
def slow_distance(said, written):
    if not said or not written:
        return len(said) + len(written)
    swapped = slow_distance(said[1:], written[1:]) + (said[0] != written[0])
    return min(swapped, slow_distance(said[1:], written) + 1, slow_distance(said, written[1:]) + 1)


@pytest.mark.parametrize(
    ("measure", "split", "peer"), [("wer", str.split, jiwer.process_words), ("cer", list, jiwer.process_characters)]
)
@given(sentences, sentences)
def test_counts_equal_a_slow_oracle_and_jiwer(measure, split, peer, said, written):
    counts, theirs = count_errors([said], [written], measure), peer(said, written)
    said, written = tuple(split(said)), tuple(split(written))
    assert counts.errors[0] == slow_distance(said, written)
    for kind in ("substitutions", "deletions", "insertions"):
        assert getattr(counts, kind)[0] == getattr(theirs, kind)
    pairs = list(align(said, written))
    assert sum(i is None or j is None or said[i] != written[j] for i, j in pairs) == counts.errors[0]
    assert [j for _, j in pairs if j is not None] == list(range(len(written)))


def test_empty_texts_are_insertions_and_deletions():
    entry = results(["", "a b c"], ["thank you", ""], count_blank=True)["scores"]["x"]["strict"]
    assert (entry["insertions"], entry["deletions"], entry["words"], entry["errors"]) == (2, 3, 3, 5)
    assert wer(["", "a b c d"], ["thank you", "a b c d"]) == 100 * jiwer.wer(["", "a b c d"], ["thank you", "a b c d"])


def test_the_rate_is_pooled_not_averaged():
    assert wer(["one", "a b c d e f g h i"], ["won", "a b c d e f g h i"]) == 10


def test_equivalents_make_spellings_equal():
    equivalents = [["Kompyuta", "computer"], ["all right", "alright"], ["PC", "computer"]]
    entry = results(["kompyuta all right pc x"], ["PC alright computer computers"], equivalents=equivalents)
    assert entry["scores"]["x"]["strict"]["errors"] == 1


@pytest.mark.parametrize("speakers", [(), ["s"] * 6, [""] * 6])
def test_without_several_speakers_clips_are_resampled_and_it_says_so(speakers):
    found = results(["a b"] * 6, ["a b", "a c", "c c"] * 2, speakers)
    low, high = found["scores"]["x"]["strict"]["ci"]
    assert found["bootstrap"]["resampled"] == "clips" and "resample clips" in found["notes"][0] and low < 50 < high


def test_one_clip_gives_no_interval_and_no_verdict():
    (change,) = results(["a b"], {"x": ["c d"], "y": ["a b"]})["comparisons"]
    assert (change["difference"], change["ci"], change["p_value"], change["verdict"]) == (
        -100,
        None,
        None,
        "too small to judge",
    )


def study(speakers, error_rates, clips=4, seed=0):
    """Ten-word clips. `error_rates` gives each system's rate for a speaker's number."""
    generator, who = random.Random(seed), [n for n in range(speakers) for _ in range(clips)]
    systems = {
        system: [" ".join("x" if generator.random() < rate(n) else "a" for _ in range(10)) for n in who]
        for system, rate in error_rates.items()
    }
    return [" ".join("a" * 10)] * len(who), systems, [f"s{n}" for n in who], who


def test_the_bootstrap_is_paired_and_over_speakers():
    references, systems, speakers, _ = study(20, {"x": lambda n: n / 25}, clips=20)
    systems |= {"same": systems["x"], "better": [text.replace("x", "a", 1) for text in systems["x"]]}
    found = results(references, systems, speakers)
    same, better, _ = found["comparisons"]
    assert (same["ci"], same["p_value"], same["verdict"]) == ([0, 0], 1, "no clear change")
    assert (better["p_value"], better["verdict"]) == (1 / 10_001, "better")
    assert better["relative_ci"][0] < better["relative"] < better["relative_ci"][1] < 0
    by_clip = results(references, systems)["scores"]["x"]["strict"]["ci"]
    assert np.diff(found["scores"]["x"]["strict"]["ci"]) > 3 * max(np.diff(by_clip), np.diff(better["ci"]))


@pytest.mark.parametrize("speakers", [30, 3000])
def test_the_percentile_method_equals_a_plain_loop(speakers):
    generator = np.random.default_rng(0)
    words = generator.integers(5, 200, speakers)
    errors = generator.binomial(words, generator.beta(2, 5, speakers))
    picks = (generator.integers(speakers, size=speakers) for _ in range(4000))
    expected = np.percentile([100 * errors[pick].sum() / words[pick].sum() for pick in picks], [2.5, 97.5])
    (rate,) = Bootstrap((), np.arange(speakers), 4000, 0, "percentile").rates([errors], words)
    assert rate.interval() == pytest.approx(expected, abs=0.05 * np.ptp(expected))


@pytest.mark.slow
@pytest.mark.parametrize("speakers", [15, 150])
@pytest.mark.parametrize("inequality", INEQUALITY)
def test_the_interval_covers_the_truth(speakers, inequality):
    assert all(93 <= share <= 97 for share in coverage(speakers, INEQUALITY[inequality], "widened", 2000).values())


def test_holm_correction():
    family = [{"p_adjusted": p, "difference": d} for p, d in ((0.04, -1), (0.01, 1), (0.03, -1), (None, -1))]
    judge(family)
    assert [entry["p_adjusted"] for entry in family] == pytest.approx([0.06, 0.03, 0.06, None])
    assert [entry.get("verdict") for entry in family] == ["no clear change", "worse", "no clear change", None]


def test_groups_bands_crossings_and_the_gap():
    rates = {"old": lambda n: 0.3, "new": lambda n: 0.6 if n % 2 else 0.1}
    references, systems, speakers, who = study(41, rates)
    columns = {
        "Gender": ["x" if n == 40 else "m" if n % 2 else "F" if n % 4 else "f " for n in who],
        "age": ["" if n == 40 else str(10 + n) for n in who],
        "info_confidence": list(map(str, who)),
        "note": [f"n{row}" for row in range(len(who))],
    }
    found = results(references, systems, speakers, columns, crossed=[("gender", "age")], bands={"Age": [30]})
    assert list(found["groups"]) == ["Gender", "age", "gender x age"] and "'note' has 164 values" in found["notes"][1]
    female, male, other = found["groups"]["Gender"]["levels"]
    assert [(level["speakers"], level["too_small"]) for level in (female, male, other)] == [
        (20, False),
        (20, False),
        (1, True),
    ]
    verdicts = [level["comparisons"]["new"]["verdict"] for level in (female, male, other)]
    assert verdicts == ["better", "worse", "too small to judge"]
    gaps = found["groups"]["Gender"]["gaps"]
    assert (gaps["new"]["worst"], gaps["new"]["best"]) == ("m", "f") and 40 < gaps["new"]["ci"][0] < 50 < gaps["new"][
        "ci"
    ][1]
    assert gaps["old"]["ci"][0] < 0 < gaps["old"]["ci"][1]
    assert [level["name"] for level in found["groups"]["age"]["levels"]] == ["10 to 29", "30 to 49", "(not given)"]
    assert found["groups"]["gender x age"]["levels"][0]["name"] == "f, 10 to 29"
    assert len(results(references, systems, speakers, columns, groups=["age"])["groups"]["age"]["levels"]) == 5
    with pytest.raises(InputError, match="no column 'town'"):
        results(references, systems, speakers, columns, groups=["town"])


def test_alike_groups_seldom_show_a_gap():
    shown = 0
    for seed in range(60):
        references, systems, speakers, who = study(64, {"x": lambda n: 0.3}, clips=1, seed=seed)
        found = results(references, systems, speakers, {"site": ["abcdefgh"[n % 8] for n in who]}, draws=500)
        shown += found["groups"]["site"]["gaps"]["x"]["ci"][0] > 0
    assert shown <= 6


@pytest.mark.parametrize(
    ("feature", "said", "written", "expected"),
    [
        ("habitual be", "They be working", "they be working", (1, 1, 0)),
        ("habitual be", "they be working", "they are working", (1, 0, 0)),
        ("habitual be", "Will you be there", "will you be there", (0, 0, 0)),
        ("cause", "the cause of it, cuz I know", "the cause of it 'cause I know", (1, 1, 0)),
        ("ain't", "AINT one two three four", "one two three four ain't", (1, 0, 1)),
        ("ain't", "aint aint paint", "ain't ain't paint", (2, 2, 0)),
    ],
)
def test_dialect_features(feature, said, written, expected):
    found = results([said], [written], features=read_features("aae"))["features"][feature]
    assert (found["said"], found["systems"]["x"]["kept"], found["systems"]["x"]["false_alarms"]) == expected


def test_a_users_own_features(tmp_path):
    (tmp_path / "scots.csv").write_text("Feature;Forms\nnegation;*nae / no' the\n")
    assert read_features(tmp_path / "scots.csv") == [Feature("negation", ["*nae", "no' the"], [])]
    found = results(["I cannae and didnae"], ["I cannae and didn't"], features=read_features(tmp_path / "scots.csv"))
    assert found["features"]["negation"]["systems"]["x"]["recall"] == 50


def test_confusions_and_loops():
    references = ["the cat sat", "the cat", "no " * 12, "he left"]
    found = results(references, ["a cat", "a cat", "no " * 14, "he left" + " and then he" * 5])
    assert {"reference": "the", "hypothesis": "a", "count": 2} in found["confusions"]["x"]
    assert {"reference": "sat", "hypothesis": "", "count": 1} in found["confusions"]["x"]
    assert found["loops"]["x"] == {"clips": 1, "ids": ["4"]}


@pytest.mark.parametrize("options", [{}, {"split_tokens": True}, {"merge_tokens": True}])
def test_metric_stats_stand_in_for_speechbrains(options):
    from hyperpyyaml import load_hyperpyyaml

    ours = load_hyperpyyaml("wer: !name:speechbrain_ext.metrics.SpeakerErrorRateStats")["wer"](**options)
    theirs, written = ErrorRateStats(**options), []
    for stats in (ours, theirs):
        stats.append(["a", "b"], [["THE", "CAT"], ["X"]], [["THE", "CAT", "ON"], ["Y"]])
        labels, lengths = torch.tensor([[0, 1, 1, 0]]), torch.tensor([0.5])
        stats.append(
            ["c"], [[0, 1]], labels, target_len=lengths, ind2lab=lambda rows: [["PQ"[i] for i in r] for r in rows]
        )
        stats.write_stats(file := io.StringIO())
        written.append(file.getvalue())
    assert written[0] == written[1]
    assert ours.summarize("error_rate") == pytest.approx(theirs.summarize("error_rate")) and ours.summarize("ci")


def test_data_frame_columns_are_taken_or_explained():
    import pandas

    frame = pandas.DataFrame({"said": ["a", "b"], "age": [7, None], "lost": ["a", None]}, index=[5, 9])
    found = results(frame.said, frame.said, frame.index, {"age": frame.age})
    assert [level["name"] for level in found["groups"]["age"]["levels"]] == ["7", "(not given)"]
    with pytest.raises(InputError, match=r"Entry 1 .* not text"):
        wer(frame.said, frame.lost)


def test_folds_that_decode_the_same_clips_do_not_narrow_the_interval():
    references, systems, _, _ = study(30, {"x": lambda n: n / 40}, clips=1)
    ids = [f"{clip}/fold{fold}" for fold in range(5) for clip in range(30)]
    pooled = score_standard_english(Predictions(references * 5, {"x": systems["x"] * 5}, ids=ids), ScoringOptions())
    assert pooled["clips"] == 30
    assert pooled["scores"]["x"]["strict"]["ci"] == pytest.approx(
        results(references, systems)["scores"]["x"]["strict"]["ci"], abs=0.5
    )
