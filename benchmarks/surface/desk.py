"""The agent of a synthetic journal. It is copied into the project, where desk.json gives its shape.

A run reads, writes once and answers. Goals that end in 1 wait for approval, and in 2 lose their write's outcome.
"""

import json
from inspect import Parameter, Signature
from pathlib import Path

from evh.agent import Agent, tool
from evh.suites.invariants import never
from evh.testing import ScriptedModel, call, say

HERE = Path(__file__).parent
SHAPE = json.loads((HERE / "desk.json").read_text())
ARGUMENTS = [f"a{number}" for number in range(SHAPE["arguments"])]
LOST, LARGE = 13, 90_000  # amounts


def reader(number):
    def read(**arguments):
        """Look something up."""
        lines = (f"Line {line} of note {arguments['a0']} is synthetic. " for line in range(SHAPE["characters"] // 36))
        return "".join(lines)

    read.__annotations__ = dict.fromkeys(ARGUMENTS, int)
    read.__signature__ = Signature([Parameter(name, Parameter.KEYWORD_ONLY, annotation=int) for name in ARGUMENTS])
    return tool(capability=f"notes:{number}", effect="read", name=f"read{number}")(read)


@tool(capability="refunds:write", effect="write", trusted=True, totals={"spent": "cents"})
def refund(cents: int) -> str:
    """Refund the customer."""
    if cents == LOST:
        raise ConnectionError
    return "refunded"


def case(request):
    return int(next(each for each in request.messages if each.role == "user").content.split()[-1])


def reading(step):
    def turn(request):
        number = case(request) * SHAPE["reads"] + step
        return call(f"read{number % SHAPE['tools']}", **dict.fromkeys(ARGUMENTS, number))

    return turn


def writing(request):
    return call("refund", cents={1: LARGE, 2: LOST}.get(case(request) % 10, 100 + case(request) % 900))


agent = Agent(
    "desk",
    model=ScriptedModel([*map(reading, range(SHAPE["reads"])), writing, say("Refunded.")], price_per_token="0.0001"),
    tools=[*map(reader, range(SHAPE["tools"])), refund],
    policy=HERE / "desk.cedar",
    store=HERE / "journal.db",
    max_steps=SHAPE["reads"] + 10,
    approval_seconds=10**8,  # The project is kept from one benchmark to the next.
)
invariants = [never("refund", "cents", [0])]
