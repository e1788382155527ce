"""CTC prefix beam search with n-gram fusion, compiled by Numba on first use.

Everything compiled is in this file, because Numba's cache does not notice changes to other files.
"""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numba import njit, objmode

BLANK = 0
UNKNOWN, START, END = 0, 1, 2  # the first words of every n-gram model
ROOT, NOWHERE = 0, -1
SPACE, TAG = -1, -2  # what stands in `letters` for the labels that are no letter
KEY_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
LARGEST_LOG_STEP = 200.0  # keeps probabilities within a float's range under any weights

# Tries are stored level by level, with one spare node at the end: a node's children stop where the next node's start.
_TRIE = [("symbol", "i4"), ("children", "i4")]
NGRAM = np.dtype([*_TRIE, ("suffix", "i4"), ("logp", "f4"), ("backoff", "f4")])
LEXEME = np.dtype([*_TRIE, ("word", "i4"), ("mass", "f4")])
FUSION = np.dtype(
    [
        ("lm_weight", "f8"),
        ("word_bonus", "f8"),
        ("letter_bonus", "f8"),
        ("unknown_bonus", "f8"),
        ("unknown_logp", "f8"),  # with no context
        ("start", "i8"),
        ("outside", "i8"),  # a key of OUTSIDE_MODELS, or 0
    ]
)
HYPOTHESIS = np.dtype(
    [
        ("key", "u8"),  # a hash of the text
        ("closed", "f8"),  # the probability of the paths on which the last label is over
        ("open", "f8"),  # and of those on which it may go on; both include exp(fused)
        ("fused", "f8"),  # the language model's weighted score, with a guess at the unfinished word
        ("settled", "f8"),  # the same without the unfinished word
        ("spelled", "f8"),  # the spelling model's log-probability of the unfinished word
        ("last", "i4"),
        ("trail", "i4"),
        ("context", "i4"),
        ("lexeme", "i4"),
        ("spelling", "i4"),
        ("is_new", "?"),
    ],
    align=True,
)

# Word models that only Python can ask. Each maps a context and a word to a log-probability and the next context.
OUTSIDE_MODELS: WeakValueDictionary[int, Callable[[int, int], tuple[float, int]]] = WeakValueDictionary()

compiled = njit(cache=True, error_model="numpy")
# For functions that make no arrays: counting references to their arguments would take most of their time.
compiled_leaf = njit(cache=True, error_model="numpy", _nrt=False)  # type: ignore[call-overload]


@compiled_leaf
def _child(trie: np.ndarray, node: int, symbol: int) -> int:
    low, high = trie[node].children, trie[node + 1].children
    while low < high:
        middle = (low + high) // 2
        if trie[middle].symbol == symbol:
            return middle
        low, high = (middle + 1, high) if trie[middle].symbol < symbol else (low, middle)
    return NOWHERE


@compiled_leaf
def _longest_match(ngrams: np.ndarray, context: int, word: int) -> tuple[float, int]:
    """The longest n-gram that ends the context and the word, and what backing off to it costs."""
    cost = 0.0
    while context != ROOT:
        node = _child(ngrams, context, word)
        if node != NOWHERE:
            return cost, node
        cost += ngrams[context].backoff
        context = ngrams[context].suffix
    return cost, 1 + word


@compiled_leaf
def link_suffixes(ngrams: np.ndarray) -> None:
    for parent in range(1, len(ngrams) - 1):
        for node in range(ngrams[parent].children, ngrams[parent + 1].children):
            ngrams[node].suffix = _longest_match(ngrams, ngrams[parent].suffix, ngrams[node].symbol)[1]


@compiled_leaf
def next_word(ngrams: np.ndarray, context: int, word: int) -> tuple[float, int]:
    """The word's log-probability, and the shortest context that predicts what follows as the whole one does."""
    cost, node = _longest_match(ngrams, context, word)
    logp = cost + ngrams[node].logp
    while node != ROOT and ngrams[node].children == ngrams[node + 1].children and ngrams[node].backoff == 0:
        node = ngrams[node].suffix
    return logp, node


def _ask_python(outside: int, context: int, word: int) -> tuple[float, int]:
    return OUTSIDE_MODELS[outside](context, word)


@compiled
def _ask_outside(outside: int, context: int, word: int) -> tuple[float, int]:
    with objmode(logp="float64", following="int64"):
        logp, following = _ask_python(outside, context, word)
    return logp, following


@compiled_leaf
def _ask(words: np.ndarray, fusion: Any, context: int, word: int) -> tuple[float, int]:
    return _ask_outside(fusion.outside, context, word) if fusion.outside else next_word(words, context, word)


@compiled_leaf
def add_letter(hypothesis: Any, letter: int, spelling: np.ndarray, lexicon: np.ndarray, fusion: Any) -> None:
    """An unfinished word is as likely as all the words, known or not, that start so."""
    logp, hypothesis.spelling = next_word(spelling, hypothesis.spelling, letter)
    hypothesis.spelled += logp
    hypothesis.settled += fusion.letter_bonus
    guess = fusion.unknown_logp + fusion.unknown_bonus + hypothesis.spelled
    if hypothesis.lexeme != NOWHERE:
        hypothesis.lexeme = _child(lexicon, hypothesis.lexeme, letter)
    if hypothesis.lexeme != NOWHERE:
        guess = math.log(math.exp(guess) + lexicon[hypothesis.lexeme].mass)
    hypothesis.fused = hypothesis.settled + fusion.lm_weight * guess + fusion.word_bonus


@compiled_leaf
def end_word(hypothesis: Any, words: np.ndarray, spelling: np.ndarray, lexicon: np.ndarray, fusion: Any) -> None:
    """Any word can be had as an unknown one that is spelled out, and a known word from the word model too."""
    logp, context = _ask(words, fusion, hypothesis.context, UNKNOWN)
    logp += fusion.unknown_bonus + hypothesis.spelled + next_word(spelling, hypothesis.spelling, END)[0]
    if hypothesis.lexeme != NOWHERE and lexicon[hypothesis.lexeme].word != UNKNOWN:
        known, context = _ask(words, fusion, hypothesis.context, lexicon[hypothesis.lexeme].word)
        logp = np.logaddexp(logp, known)
    hypothesis.settled += fusion.lm_weight * logp + fusion.word_bonus
    hypothesis.fused = hypothesis.settled
    _begin_word(hypothesis, context)


@compiled_leaf
def _begin_word(hypothesis: Any, context: int) -> None:
    hypothesis.context, hypothesis.lexeme, hypothesis.spelling, hypothesis.spelled = context, ROOT, 1 + START, 0.0


@compiled
def empty_hypothesis(fusion: Any) -> np.ndarray:
    beam = np.zeros(1, HYPOTHESIS)
    beam[0].closed, beam[0].trail = 1.0, NOWHERE
    _begin_word(beam[0], fusion.start)
    return beam


@compiled_leaf
def _longer_key(key: Any, label: int) -> Any:
    mixed = (key + np.uint64(label)) * KEY_MULTIPLIER
    return mixed ^ (mixed >> np.uint64(29))


@compiled_leaf
def _slot(table: np.ndarray, mask: int, pool: np.ndarray, key: Any) -> int:
    """Where the hash table holds, or would hold, the pool's hypothesis with this key."""
    slot = int(key >> np.uint64(32)) & mask
    while table[slot] != NOWHERE and pool[table[slot]].key != key:
        slot = (slot + 1) & mask
    return slot


@compiled_leaf
def _clear(table: np.ndarray, entries: int) -> int:
    """Empty as much of a hash table as the entries need, and give its mask."""
    size = 4
    while size < 2 * entries:
        size *= 2
    for slot in range(size):
        table[slot] = NOWHERE
    return size - 1


@compiled_leaf
def _likely_labels(frame: np.ndarray, floor: float, likely: np.ndarray) -> int:
    """List the labels above the floor, or else the best one, and count them."""
    count = 0
    for label in range(len(frame)):
        if frame[label] > floor:
            likely[count] = label
            count += 1
    if count == 0:
        likely[0] = BLANK
        for label in range(len(frame)):
            if frame[label] > frame[likely[0]]:
                likely[0] = label
    return max(count, 1)


@compiled_leaf
def _stay(beam: np.ndarray, chances: np.ndarray, letters: np.ndarray, space: int, pool: np.ndarray) -> float:
    """Copy the hypotheses to the pool, with the paths that leave their text as it is. Gives the best probability."""
    best = 0.0
    for index in range(len(beam)):
        pool[index] = beam[index]
        same = pool[index]
        silent = chances[BLANK] + (chances[space] if letters[same.last] < 0 else 0.0)
        held = 0.0 if same.last == space else same.open * chances[same.last]
        same.closed, same.open = (same.closed + same.open) * silent, held
        best = max(best, same.closed + same.open)
    return best


@compiled_leaf
def _extend(
    beam: np.ndarray,
    likely: np.ndarray,
    chances: np.ndarray,
    letters: np.ndarray,
    space: int,
    margin: float,
    model: Any,
    pool: np.ndarray,
    table: np.ndarray,
) -> tuple[int, float]:
    """Fill the pool with all that one frame makes of the beam. Gives its size and the best probability."""
    words, spelling, lexicon, fusions = model
    fusion = fusions[0]
    is_fused = len(lexicon) > 0
    size, best = len(beam), _stay(beam, chances, letters, space, pool)
    mask = _clear(table, len(beam) * (len(likely) + 1))
    for index in range(len(beam)):
        table[_slot(table, mask, pool, pool[index].key)] = index
    most_gain = math.exp(min(max(fusion.word_bonus, 0.0) + max(fusion.letter_bonus, 0.0), LARGEST_LOG_STEP))
    for index in range(len(beam)):
        old = beam[index]
        in_word = letters[old.last] >= 0
        for label in likely:
            chance = (old.closed + (0.0 if label == old.last else old.open)) * chances[label]
            if label == BLANK or chance == 0 or (label == space and not in_word):
                continue
            # A tag ends a word as a space does, so the paths with and without that space are one text.
            key = _longer_key(_longer_key(old.key, space) if in_word and letters[label] == TAG else old.key, label)
            slot = _slot(table, mask, pool, key)
            if table[slot] == NOWHERE:
                if letters[label] >= 0 and chance * most_gain < best * margin:
                    continue
                pool[size] = old
                new = pool[size]
                new.key, new.last, new.closed, new.open, new.is_new = key, label, 0.0, 0.0, True
                if is_fused and letters[label] >= 0:
                    add_letter(new, letters[label], spelling, lexicon, fusion)
                elif is_fused and in_word:
                    end_word(new, words, spelling, lexicon, fusion)
                table[slot] = size
                size += 1
            new = pool[table[slot]]
            if is_fused:
                chance *= math.exp(min(max(new.fused - old.fused, -LARGEST_LOG_STEP), LARGEST_LOG_STEP))
            new.open += chance
            best = max(best, new.closed + new.open)
    return size, best


@compiled_leaf
def _sift_down(heap: np.ndarray, size: int, index: int, pool: np.ndarray) -> None:
    moved = heap[index]
    while 2 * index + 1 < size:
        child = 2 * index + 1
        if child + 1 < size and _total(pool[heap[child + 1]]) > _total(pool[heap[child]]):
            child += 1
        if _total(pool[heap[child]]) <= _total(pool[moved]):
            break
        heap[index], index = heap[child], child
    heap[index] = moved


@compiled_leaf
def _total(hypothesis: Any) -> float:
    return hypothesis.closed + hypothesis.open


@compiled_leaf
def _select(
    pool: np.ndarray, best: float, margin: float, space: int, n_best: int, beam: np.ndarray, heap: np.ndarray
) -> int:
    """Move the pool's best to the beam, scaled so that the best is 1, and count them.

    Hypotheses that have just ended a word in one context have the same future, so only `n_best` of them can matter.
    """
    kept = 0
    for index in range(len(pool)):
        pool[index].closed, pool[index].open = pool[index].closed / best, pool[index].open / best
        kept += _total(pool[index]) > margin
    size = waiting = 0
    for index in range(len(pool)):
        if _total(pool[index]) <= margin:
            continue
        if kept <= len(beam) and pool[index].last != space:  # nothing competes with it
            beam[size] = pool[index]
            size += 1
        else:
            heap[waiting] = index
            waiting += 1
    for index in range(waiting // 2 - 1, -1, -1):
        _sift_down(heap, waiting, index, pool)
    unranked = size
    while waiting and size < len(beam):
        taken = pool[heap[0]]
        waiting -= 1
        heap[0] = heap[waiting]
        _sift_down(heap, waiting, 0, pool)
        if taken.last != space or not _is_outdone(beam[unranked:size], taken, n_best):
            beam[size] = taken
            size += 1
    return size


@compiled_leaf
def _is_outdone(better: np.ndarray, hypothesis: Any, n_best: int) -> bool:
    alike = 0
    for index in range(len(better)):
        alike += better[index].context == hypothesis.context and better[index].last == hypothesis.last
        if alike == n_best:
            return True
    return False


@compiled_leaf
def _leave_trails(beam: np.ndarray, trails: np.ndarray, used: int) -> int:
    for index in range(len(beam)):
        if beam[index].is_new:
            trails[used, 0], trails[used, 1] = beam[index].trail, beam[index].last
            beam[index].trail, beam[index].is_new = used, False
            used += 1
    return used


@compiled
def _read_best(beam: np.ndarray, trails: np.ndarray, model: Any, n_best: int) -> tuple[list[list[int]], list[float]]:
    words, _, lexicon, fusions = model
    scores = np.empty(len(beam))
    for index in range(len(beam)):
        ending = _ask(words, fusions[0], beam[index].context, END)[0] if len(lexicon) else 0.0
        scores[index] = math.log(_total(beam[index])) + fusions[0].lm_weight * ending
    paths, best_scores = [], []
    for _rank in range(min(n_best, len(beam))):
        index = int(scores.argmax())
        path, trail = [], beam[index].trail
        while trail != NOWHERE:
            path.append(trails[trail, 1])
            trail = trails[trail, 0]
        path.reverse()
        paths.append(path)
        best_scores.append(scores[index])
        scores[index] = -math.inf
    return paths, best_scores


@compiled
def search(
    log_probs: np.ndarray,
    letters: np.ndarray,
    space: int,
    beam_size: int,
    beam_prune_logp: float,
    token_prune_min_logp: float,
    n_best: int,
    model: Any,
) -> tuple[list[list[int]], list[float]]:
    """The best label sequences and their scores, which lack a constant. `model` has an empty lexicon for no fusion."""
    frames, labels = log_probs.shape
    beam, pool = np.empty(beam_size, HYPOTHESIS), np.empty(beam_size * (labels + 1), HYPOTHESIS)
    scratch, trails = np.empty(4 * len(pool), np.int32), np.empty(((frames + 1) * beam_size, 2), np.int32)
    likely, chances = np.empty(labels, np.int32), np.zeros(labels)
    beam[0] = empty_hypothesis(model[3][0])[0]
    size, trails_used, sure_before, margin = np.int64(1), np.int64(0), BLANK, math.exp(min(beam_prune_logp, -1e-6))
    for frame in range(frames + 1):
        if frame < frames:
            count = _likely_labels(log_probs[frame], token_prune_min_logp, likely)
        else:  # a space ends the last word
            count, likely[0] = 1, space
        sure = likely[0] if count == 1 else NOWHERE
        if sure != NOWHERE and sure == sure_before:  # it would scale all hypotheses alike
            continue
        sure_before = sure
        for label in likely[:count]:
            chances[label] = 1.0 if count == 1 else max(math.exp(log_probs[frame, label]), 1e-30)
        if sure == BLANK:
            _stay(beam[:size], chances, letters, space, beam)
        else:
            pooled, best = _extend(beam[:size], likely[:count], chances, letters, space, margin, model, pool, scratch)
            size = _select(pool[:pooled], best, margin, space, n_best, beam, scratch)
            trails_used = _leave_trails(beam[:size], trails, trails_used)
        for label in likely[:count]:
            chances[label] = 0.0
    return _read_best(beam[:size], trails, model, n_best)
