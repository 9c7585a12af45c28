import random

from evh.agent import GroundedAnswerVerifier

from support.manual import assert_table_is_current
from support.tau_bench import PARTS, replies, with_a_figure_altered, with_a_write_removed

ALTERATIONS = 8


def is_rejected(attempt):
    return not GroundedAnswerVerifier().verify(attempt).accepted


def measure(public_data, part):
    """Whether each attempt is rejected: the true ones, those with a figure altered and those with a write removed."""
    draw = random.Random(0)
    true = list(replies(public_data, part))
    accepted = [attempt for attempt, _ in true if not is_rejected(attempt)]
    altered = [with_a_figure_altered(attempt, draw) for attempt in accepted for _ in range(ALTERATIONS)]
    of_any_run = [*true, *replies(public_data, part, reward=0)]
    removed = [
        faulty
        for attempt, this_turn in of_any_run
        for faulty in with_a_write_removed(attempt, this_turn)
        if not is_rejected(attempt)
    ]
    groups = [attempt for attempt, _ in true], filter(None, altered), removed
    return [list(map(is_rejected, group)) for group in groups]


def test_the_manual_publishes_how_it_does_on_tau_bench(public_data):
    rows = [["Tasks", "True replies rejected", "Altered figures caught", "Removed writes caught"]]
    for part, title in zip(PARTS, ("Tuned to", "Held out"), strict=True):
        found = measure(public_data, part)
        rows.append([title, *(f"{sum(each) / len(each):.1%} ({sum(each)} of {len(each)})" for each in found)])
    assert_table_is_current("verifier.md", "tau-bench", rows)
