"""Time our CTC beam search against SpeechBrain's, pyctcdecode and flashlight, on real posteriors.

A third of the clips tune every contender's weights, and the rest are scored. All use one 3-gram model, which has none
of the clips' sentences. docs/language-models.md says how to install the peers.
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.ctc_search_peers import BEAM_PRUNE_LOGP, Peers, Search
from benchmarks.ctc_search_posteriors import Posteriors, compute_posteriors
from speechbrain_ext.decoding.ctc import ARPA_FILE, CTCDecoder, SearchOptions, greedy
from speechbrain_ext.decoding.ctc.tuning import Weights, descend, mistakes
from speechbrain_ext.scoring.counts import count_errors

WIDTH, PEER_TUNING_WIDTH = 143, 8
TOKEN_PRUNING = {-1.2: (2,), -5.0: (4, 8)}  # the reference's and our default, each with flashlight's labels per frame
PEER_WEIGHTS = {"lm_weight": 0.7, "word_bonus": 1.0, "unknown_bonus": -4.0}
PEER_STEPS = {"lm_weight": 0.3, "word_bonus": 2.0, "unknown_bonus": 3.0}
SECONDS_OF_REPEATS = 1.0


def measure(search: Search, scored: Posteriors) -> tuple[float, float]:
    """CPU seconds, the least of a few runs where they are short, and the WER."""
    search(scored.clips[:1])
    seconds: list[float] = []
    while sum(seconds) < SECONDS_OF_REPEATS:
        start = time.process_time()
        texts = search(scored.clips)
        seconds.append(time.process_time() - start)
    counts = count_errors(scored.references, texts, "wer")
    return min(seconds), 100 * counts.errors.sum() / counts.length.sum()


def tuned(peer: Callable[[int, Weights], Search], tuning: Posteriors) -> Weights:
    def cost(weights: Weights) -> int:
        return mistakes(tuning.references, peer(PEER_TUNING_WIDTH, weights)(tuning.clips))

    return descend(PEER_WEIGHTS, PEER_STEPS, cost)


def contenders(peers: Peers, tuning: Posteriors, is_fused: bool, token_floor: float) -> Iterator[tuple[str, Search]]:
    options = SearchOptions(WIDTH, BEAM_PRUNE_LOGP, token_floor, language_model=str(peers.arpa) if is_fused else None)
    ours = CTCDecoder.build(peers.labels, options, [])
    untuned = copy(ours)
    ours.tune(tuning.clips, tuning.references)
    if is_fused and not any(ours.weights.values()):  # the ratios must be those of a search that asks the model
        yield "ours", untuned.best
        yield "ours, as tuned: model off", ours.best
    else:
        yield "ours", ours.best
    # These two score words by one formula, so the faster tunes for both.
    weights = tuned(partial(peers.pyctcdecode, token_floor=token_floor), tuning) if is_fused else {}
    yield "SpeechBrain", peers.speechbrain(WIDTH, weights, token_floor)
    yield "SpeechBrain, skipping blanks", peers.speechbrain(WIDTH, weights, token_floor, blank_skip=0.999)
    yield "pyctcdecode", peers.pyctcdecode(WIDTH, weights, token_floor)
    for tokens in TOKEN_PRUNING[token_floor]:
        weights = tuned(partial(peers.flashlight, tokens=tokens), tuning) if is_fused else {}
        yield f"flashlight, {tokens} labels a frame", peers.flashlight(WIDTH, weights, tokens)


def compare(data: Posteriors, folder: Path) -> None:
    cut, spoken = len(data.clips) // 3, set(data.references)
    tuning, scored = (
        replace(data, clips=data.clips[part], references=data.references[part])
        for part in (slice(cut), slice(cut, None))
    )
    sentences = [sentence for sentence in data.sentences if sentence not in spoken]
    CTCDecoder.build(data.labels, SearchOptions(), sentences).save(folder)
    peers = Peers(data.labels, folder / ARPA_FILE)
    greedy_wer = measure(lambda clips: [greedy(clip, data.labels) for clip in clips], scored)[1]
    print(f"{len(scored.clips)} clips, {sum(map(len, scored.clips)):,} frames, greedy WER {greedy_wer:.1f}.")
    print(f"The language model has {sum(len(sentence.split()) for sentence in sentences):,} words of text.\n")
    print(f"| Language model | Label pruning | Search | CPU seconds | Times ours | WER |\n{'| --- ' * 6}|")
    for is_fused in (False, True):
        for token_floor in TOKEN_PRUNING:
            seconds = {}
            for name, search in contenders(peers, tuning, is_fused, token_floor):
                seconds[name], wer = measure(search, scored)
                figures = f"{seconds[name]:.4f} | {seconds[name] / seconds['ours']:.1f} | {wer:.1f}"
                print(f"| {'3-gram' if is_fused else 'none'} | {token_floor} | {name} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("corpus", nargs="?")
    source.add_argument("--posteriors", type=Path, help="your own .npz, pickled: labels, valid, valid_text, train_text")
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--clips", type=int, default=150, help="how many of the corpus's clips to use")
    parser.add_argument("--save", type=Path, help="keep the posteriors in this .npz file")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.posteriors:
        data = Posteriors.load(arguments.posteriors)
    else:
        data = compute_posteriors(arguments.corpus, arguments.model, arguments.clips)
    if arguments.save:
        data.save(arguments.save)
    with tempfile.TemporaryDirectory() as folder:
        compare(data, Path(folder))


if __name__ == "__main__":
    main()
