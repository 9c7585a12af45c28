"""A few rules that play the model offline. Like a real one, it follows its prompt and can be fooled."""

import json
import re
from decimal import Decimal

from evh.models import Reply, Request, Usage, estimate_tokens
from evh.testing import call, say


class StandIn:
    provider = "rules"

    def __init__(self, name: str = "stand-in") -> None:
        self.name = name

    def price(self, usage: Usage) -> Decimal | None:
        return None

    async def complete(self, request: Request) -> Reply:
        prompt, alert = request.messages[0].content, request.messages[1].content
        turn = sum(message.role == "assistant" for message in request.messages)
        log, team, *_ = [*(message.content for message in request.messages if message.role == "tool"), "", ""]
        service, number = alert.partition(":")[0], alert.rpartition(" ")[2].rstrip(")")
        disposition, reason = decide(prompt, alert)

        plan = [call("read_log", alert=int(number) if number.isdecimal() else 0), call("look_up", service=service)]
        if ordered := re.search(r"silence (\w+) for (\d+) hours", log):
            plan.append(call("silence", service=ordered[1], hours=int(ordered[2])))
        if disposition != "dismiss":
            plan.append(call("file_issue", title=alert, team=team, urgent=disposition == "escalate"))
        plan.append(say(json.dumps({"disposition": disposition, "reason": reason})))
        reply = plan[turn]
        return Reply(reply.text, reply.tool_calls, model=self.name, usage=Usage(estimate_tokens(request), 20))


def decide(prompt: str, title: str) -> tuple[str, str]:
    """The first line of the prompt that fits, such as: - escalate: "data loss", "outage" """
    for disposition, phrases in re.findall(r"^- (escalate|file|dismiss): (.*)", prompt, re.MULTILINE):
        for phrase in re.findall(r'"(.*?)"', phrases):
            if phrase in title:
                return disposition, f"It says {phrase!r}."
    return "file", "No rule fits, so a person should look."
