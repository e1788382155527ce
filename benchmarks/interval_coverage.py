"""How often the 95% interval holds the truth, in simulated studies with unequal speakers."""

import argparse

import numpy as np

from speechbrain_ext.scoring.bootstrap import METHODS, Bootstrap
from speechbrain_ext.scoring.comparisons import compare

# Speakers' error rates are Beta(2, 5). Tuning keeps a Beta(6, 2) share of each speaker's rate.
TRUTH = {"WER": 100 * 2 / 7, "difference": -100 * 2 / 7 / 4, "relative": -25.0}
# The deviation of the log of a speaker's number of words.
INEQUALITY = {"mildly unequal": 0.4, "unequal": 0.8, "very unequal": 1.2}


def coverage(speakers: int, inequality: float, method: str, studies: int, draws: int = 1000) -> dict[str, float]:
    generator, held = np.random.default_rng(speakers), dict.fromkeys(TRUTH, 0)
    for study in range(studies):
        words = np.ceil(generator.lognormal(np.log(150), inequality, speakers)).astype(int)
        rates = generator.beta(2, 5, speakers)
        errors = [generator.binomial(words, rates), generator.binomial(words, rates * generator.beta(6, 2, speakers))]
        before, after = Bootstrap((), np.arange(speakers), draws, study, method).rates(errors, words)
        change = compare(before, after)
        for name, interval in zip(TRUTH, (before.interval(), change["ci"], change["relative_ci"]), strict=True):
            held[name] += interval is not None and interval[0] <= TRUTH[name] <= interval[1]
    return {name: 100 * count / studies for name, count in held.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--speakers", type=int, nargs="+", default=[5, 15, 150])
    options = parser.parse_args()
    print(f"Coverage (%) of: {', '.join(TRUTH)}\n| Speakers | {' | '.join(METHODS)} |\n{'| --- ' * 3}|")
    for speakers in options.speakers:
        for name, inequality in INEQUALITY.items():
            found = (coverage(speakers, inequality, method, options.studies).values() for method in METHODS)
            cells = (", ".join(f"{value:.1f}" for value in values) for values in found)
            print(f"| {speakers}, {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
