"""Every sentence of the summary is true of every row, and no verdict contradicts its figures."""

import random
import re

import pytest
from scipy import stats

from speechbrain_ext.reporting import formats, tables
from speechbrain_ext.scoring import Predictions, ScoringOptions, score
from speechbrain_ext.scoring.bootstrap import student_tail

WORDS = 10
NUMBER = r"([-+]?\d+\.\d)"
CHANGE = rf"(?:no change|{NUMBER} points(?: \(95% interval {NUMBER} to {NUMBER}\))?, (.+?))\."
GROUP = r"((?:town|sex) (?:\w\b|\(not given\)))"
VERDICTS = {
    "a clear gain": "better",
    "a clear loss": "worse",
    "which could": "no clear change",
    "on too": "too small to judge",
}


def heard(errors):
    return " ".join("x" * errors + "a" * (WORDS - errors))


def scored(rows, systems=("zero_shot", "fine_tuned"), **options):
    """Each row is a speaker, a town, and each system's errors in ten words."""
    speakers, towns, *errors = zip(*rows, strict=True)
    hypotheses = {system: list(map(heard, counts)) for system, counts in zip(systems, errors, strict=True)}
    predictions = Predictions([heard(0)] * len(rows), hypotheses, speakers, {"town": towns})
    return score(predictions, ScoringOptions(**options)).results


def random_table(generator):
    """Groups of any size that gain, lose or tie; perfect systems; one speaker or none; and blank references."""
    systems = generator.choice([["a"], ["zero_shot", "fine_tuned"], ["a", "b"], ["a", "b", "c", "d"]])
    perfect, rows = generator.choice([None] * 5 + systems), []
    naming = generator.choice(["{town}{n}"] * 6 + ["one", ""])
    for town in generator.sample(["", *"efghijk"], generator.randint(1, 7)):
        rates = {system: 0 if system == perfect else generator.choice([0, 0.1, 0.3, 0.3, 0.8, 1]) for system in systems}
        for n in range(generator.choice([1, 2, 4, 5, 12])):
            for _ in range(generator.randint(1, 3)):
                errors = {system: generator.binomialvariate(WORDS, rate) for system, rate in rates.items()}
                blank = bool(rows) and generator.random() < 0.05
                rows.append(
                    {"speaker": naming.format(town=town, n=n), "town": town, "sex": "fm"[n % 2], "blank": blank}
                    | errors
                )
    return systems, rows


class Oracle:
    """The figures, from the rows alone."""

    def __init__(self, rows):
        self.blank, self.rows = ([row for row in rows if row["blank"] == wanted] for wanted in (True, False))
        columns = [column for column in ("town", "sex") if len({row[column] for row in self.rows}) > 1]
        self.groups = {}
        for row in self.rows:
            for column in columns:
                self.groups.setdefault(f"{column} {row[column] or '(not given)'}", []).append(row)

    def rate(self, system, group=None):
        rows = self.groups[group] if group else self.rows
        return 100 * sum(row[system] for row in rows) / (WORDS * len(rows))

    def size(self, group=None):
        rows = self.groups[group] if group else self.rows
        return len({row["speaker"] for row in rows}) if rows[0]["speaker"] else len(rows)

    def losses(self, system, baseline):
        changes = {group: self.rate(system, group) - self.rate(baseline, group) for group in self.groups}
        return {group: change for group, change in changes.items() if change > 1e-9}


def about(value):
    return pytest.approx(value, abs=0.0501)


def check_change(words, change, size):
    difference, low, high, finding = words
    assert float(difference or 0) == about(change)
    if finding:
        (verdict,) = (verdict for start, verdict in VERDICTS.items() if finding.startswith(start))
        assert (verdict == "too small to judge") == (size < 5)
        assert verdict != "better" or float(high or difference) <= 0
        assert verdict != "worse" or float(low or difference) >= 0
        assert finding != "which could be chance" or float(low or 0) <= 0 <= float(high or 0)


@pytest.mark.parametrize("seed", range(120))
def test_each_sentence_agrees_with_the_rows(seed):
    generator = random.Random(seed)
    systems, rows = random_table(generator)
    oracle, baseline = Oracle(rows), systems[0]
    predictions = Predictions(
        ["" if row["blank"] else heard(0) for row in rows],
        {system: [heard(row[system]) for row in rows] for system in systems},
        [row["speaker"] for row in rows],
        {column: [row[column] for row in rows] for column in ("town", "sex")},
    )
    results = score(predictions, ScoringOptions(draws=generator.choice([1, 100, 1000]), seed=seed)).results
    of_interest = systems[1:] if "fine_tuned" in systems else systems
    told, worst_told, blank_told = dict.fromkeys(of_interest, 0), set(), False
    first, *lines = (line for line in formats.summary(results) if line not in results["notes"])
    first = re.sub(
        r"Fine-tuning took WER from (\S+) to (\S+)", r"fine_tuned has a WER of \2 against \1 for zero_shot", first
    )
    against = rf"(\w+) has a WER of {NUMBER}% against {NUMBER}% for (\w+)"
    if len(systems) == 1:
        assert float(re.match(rf"a has a WER of {NUMBER}%", first)[1]) == about(oracle.rate("a"))
    else:
        system, after, before, other, clips, *change = re.fullmatch(
            rf"{against} on (\d+) clip.*?: {CHANGE}", first
        ).groups()
        assert (float(after), float(before)) == (about(oracle.rate(system)), about(oracle.rate(other)))
        assert int(clips) == len(oracle.rows)
        check_change(change, oracle.rate(system) - oracle.rate(other), oracle.size())
    for line in lines:
        if match := re.fullmatch(rf"For (.+) \((a small group of )?(\d+) \w+\), {against}: {CHANGE}", line):
            group, small, size, system, after, before, other, *change = match.groups()
            assert (float(after), float(before)) == (
                about(oracle.rate(system, group)),
                about(oracle.rate(other, group)),
            )
            assert (int(size), bool(small)) == (oracle.size(group), oracle.size(group) < 5)
            check_change(change, oracle.losses(system, other)[group], oracle.size(group))
            told[system] += 1
        elif match := re.match(
            rf"(\w+) has more errors than {baseline} in (\d+) more groups?, by up to {NUMBER} points, for {GROUP}", line
        ):
            told[match[1]] += int(match[2])
            assert float(match[3]) == about(oracle.losses(match[1], baseline)[match[4]])
        elif match := re.match(
            rf"(\w+) has more errors than (\w+) in (\d+) groups?\. .*? for {GROUP}.*? at {NUMBER}%.* against {NUMBER}%",
            line,
        ):
            system, other, count, group, after, before = match.groups()
            losses = oracle.losses(system, other)
            assert oracle.rate(system) <= oracle.rate(other) + 1e-9
            assert (int(count), losses[group]) == (len(losses), pytest.approx(max(losses.values())))
            assert [float(after), float(before)] == [about(oracle.rate(name, group)) for name in (system, other)]
        elif match := re.fullmatch(rf"By .*, no group has more errors with (.+) than with {baseline}\.", line):
            assert not any(oracle.losses(system, baseline) for system in re.split(", | or ", match[1]))
        elif match := re.fullmatch(rf"By .*, (\w+) has a WER of {NUMBER}% in every group\.", line):
            assert all(oracle.rate(match[1], group) == about(float(match[2])) for group in oracle.groups)
            worst_told.add(match[1])
        elif match := re.match(rf"By .*?, the worst groups? for (\w+)\b.*? at {NUMBER}%", line):
            rates = {group: oracle.rate(match[1], group) for group in oracle.groups}
            worst = {group for group, rate in rates.items() if rate > max(rates.values()) - 1e-9}
            named = set(re.findall(GROUP, line))
            assert float(match[2]) == about(max(rates.values())) and len(worst) < len(rates)
            assert named <= worst and len(named) == min(3, len(worst))
            assert ("small group" in line) == any(oracle.size(group) < 5 for group in named)
            worst_told.add(match[1])
        else:
            assert line.startswith(f"The reference is blank in {len(oracle.blank)} clip"), line
            assert all(f"{system} wrote {WORDS * len(oracle.blank)} words" in line for system in systems)
            blank_told = True
    assert told == {system: len(oracle.losses(system, baseline)) for system in of_interest}
    assert (worst_told, blank_told) == (set(of_interest) if oracle.groups else set(), bool(oracle.blank))
    check_verdicts(results, "\n".join(lines))


def check_verdicts(results, summary):
    """A clear change has an interval on its side of zero, and such a loss is named, however many there are."""
    levels = [(column, level) for column, found in results["groups"].items() for level in found["levels"]]
    for entry in results["comparisons"] + [entry for _, level in levels for entry in level["comparisons"].values()]:
        assert entry["verdict"] != "better" or entry["ci"][1] < 0
        assert entry["verdict"] != "worse" or entry["ci"][0] > 0
    for column, level in levels:
        if any(entry["ci"] and entry["ci"][0] > 1e-9 for entry in level["comparisons"].values()):
            assert f"{column} {level['name']} (" in summary
    if len(results["comparisons"]) == 1 and (entry := results["comparisons"][0])["p_adjusted"] is not None:
        assert (entry["verdict"] == "no clear change") == (entry["ci"][0] <= 1e-9 and entry["ci"][1] >= -1e-9)


def test_a_small_group_that_was_harmed_comes_first_with_its_interval():
    rows = [(f"s{n}", "ew"[n % 2], 3 + n % 3, n % 4) for n in range(24)]
    results = scored(rows + [(f"n{n}", "north", 3 + n % 2, 8 + n // 2) for n in range(4)])
    _, first, worst = formats.summary(results)
    assert first.startswith("For town north (a small group of 4 speakers), fine_tuned has a WER of 85.0% against 35.0%")
    assert "+50.0 points (95% interval +" in first and "is town north, at 85.0% (95% interval" in worst
    table = tables.group_table(results, "town")
    assert re.fullmatch(r"\+50.00 \[\+.*\]", table.rows[1][5]) and "large enough to judge" in table.notes[0]


@pytest.mark.parametrize("draws", [1, 200, 10_000])
def test_a_plain_loss_is_clear_among_hundreds_of_comparisons(draws):
    generator, systems = random.Random(0), [f"s{n}" for n in range(24)]
    rows = [
        (n, "", *(generator.binomialvariate(WORDS, 0.07 if s == "s0" else 0.5) for s in systems)) for n in range(28)
    ]
    verdicts = [entry["verdict"] for entry in scored(rows, systems, draws=draws)["comparisons"]]
    assert verdicts == ["worse"] * 23 + ["no clear change"] * 253


def test_equal_systems_seldom_get_a_verdict_with_few_draws():
    systems, wrong = list("abcdefgh"), 0
    for generator in map(random.Random, range(100)):
        rows = [(n, "", *(generator.binomialvariate(WORDS, 0.3) for _ in systems)) for n in range(12)]
        wrong += any(entry["verdict"] != "no clear change" for entry in scored(rows, systems, draws=200)["comparisons"])
    assert wrong <= 8


@pytest.mark.parametrize("freedom", [1, 4, 27.5, 999])
def test_the_tail_is_never_below_students_and_close_to_it(freedom):
    assert all(1 <= student_tail(t, freedom) / stats.t.sf(t, freedom) < 1.11 for t in (3, 5, 12))


@pytest.mark.parametrize(
    ("speaker", "ending"),
    [("s", "on too few speakers to judge."), ("", "a clear gain if each clip is from another speaker.")],
)
def test_one_speaker_earns_no_verdict_that_four_would_not(speaker, ending):
    first = formats.summary(scored([(speaker, "", 5 + n % 3, n % 2) for n in range(40)]))[0]
    assert "95% interval" in first and first.endswith(ending)


def test_a_perfect_system_has_no_worst_group_and_no_certainty():
    results = scored([(n, "ab"[n % 2], 0) for n in range(12)], ["x"])
    text = formats.as_text(results, tables.all_tables(results))
    assert "x has a WER of 0.0% in every group" in text
    assert not re.search(r"worst|\[0|interval 0", text)


def test_a_normaliser_that_does_not_bear_the_first_out_is_named():
    predictions = Predictions(["we are"] * 6, {"a": ["We are."] * 6, "b": ["we are"] * 6}, list("pqrstu"))
    first, second = formats.summary(score(predictions, ScoringOptions(["none", "strict"])).results)
    assert first.endswith("a clear gain.") and second == "Under strict, the change from a to b is no change."


@pytest.mark.parametrize("systems", [("old", "good", "best"), ("vendor", "zero_shot", "fine_tuned")])
def test_a_group_is_named_that_loses_between_the_two_systems_of_the_first_sentence(systems):
    rows = [(f"s{n}", "east", 10, 3 + n % 2, n % 2) for n in range(24)]
    _, second, *_ = formats.summary(scored(rows + [(f"n{n}", "north", 10, 3, 8 + n % 2) for n in range(4)], systems))
    assert second.startswith(f"{systems[2]} has more errors than {systems[1]} in 1 group.")
    assert "town north (a small group of 4 speakers), at 85.0% (95% interval" in second


def test_the_group_that_lost_most_is_named_though_it_has_one_speaker():
    rows = [(f"{town}{n}", town, 1, 2 + n % 2) for town in "efgh" for n in range(6)]
    summary = " ".join(formats.summary(scored([*rows, ("x", "x", 0, 8), *((f"y{n}", "y", 10, 10) for n in range(5))])))
    assert "by up to 80.0 points, for town x (a small group of 1 speaker)." in summary
