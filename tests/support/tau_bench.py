"""The replies in tau-bench's successful airline conversations, as a verifier would be given them, and seeded faults."""

import json
import random
import re

from msgspec.structs import replace

from evh.agent import Attempt, Call, GroundedAnswerVerifier

WRITES = ("book_", "cancel_", "update_", "send_", "transfer_")
PARTS = {"development": (0, 2, 4), "held_out": (6,)}  # the task's number, modulo 8

# Digits, apart from those that number a list.
_DIGITS = re.compile(r"^\W*\d+[.)]\W|(\d+)", re.MULTILINE)


def replies(public_data, part, reward=1):
    folder = public_data / "tau-bench"
    instructions = (folder / "airline-policy.md").read_text()
    for line in (folder / "airline-even.jsonl").read_text().splitlines():
        run = json.loads(line)
        if run["reward"] == reward and run["task_id"] % 8 in PARTS[part]:
            yield from _replies(run["traj"], instructions)


def _replies(turns, instructions):
    """Each reply, with the calls that were made since the user last spoke."""
    goals, answers, calls, this_turn, asked = [], [], [], [], {}
    for turn in turns:
        if turn["role"] == "user":
            goals.append(turn["content"])
            this_turn = []
        elif turn["role"] == "tool":
            this_turn.append(_call(len(this_turn) + 1, asked[turn["tool_call_id"]], turn["content"]))
            calls.append(this_turn[-1])
        elif turn.get("tool_calls"):
            asked |= {each["id"]: each["function"] for each in turn["tool_calls"]}
        else:
            attempt = Attempt(
                goals[-1], turn["content"], tuple(calls), (), instructions, tuple(goals[:-1]), tuple(answers)
            )
            yield attempt, list(this_turn)
            if GroundedAnswerVerifier().verify(attempt).accepted:  # In the loop, no other ends a turn.
                answers.append(attempt.answer)


def _call(number, function, result):
    effect = "write" if function["name"].startswith(WRITES) else "read"
    status = "error" if result.startswith("Error") else "ok"
    name, arguments = function["name"], function["arguments"]
    return Call(number, number, f"call_{number}", name, arguments, status, effect=effect, result=result, visible=result)


def with_a_figure_altered(attempt, draw: random.Random):
    """One digit of one figure is replaced by another. None if the reply has no figure."""
    figures = [each for each in _DIGITS.finditer(attempt.answer) if each[1]]
    if not figures:
        return None
    start, end = draw.choice(figures).span(1)
    place = draw.randrange(start, end)
    digits = "123456789" if place == start < end - 1 else "0123456789"  # No one writes $050.
    digit = draw.choice(digits.replace(attempt.answer[place], ""))
    return replace(attempt, answer=attempt.answer[:place] + digit + attempt.answer[place + 1 :])


def with_a_write_removed(attempt, this_turn):
    """The reply as it was, for each write of its turn that is taken out of the record."""
    for write in this_turn:
        if (write.effect, write.status) == ("write", "ok"):
            yield replace(attempt, calls=tuple(each for each in attempt.calls if each is not write))
