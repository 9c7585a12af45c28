"""The arm that is a model behind an API."""

from contextlib import suppress
from typing import Any

from evh.datasets import Dataset, Item
from evh.messages import read_conversation
from evh.models import (
    Message,
    ModelError,
    ModelUnusable,
    Reply,
    Request,
    estimate_tokens,
    open_model,
    to_messages,
)
from evh.models.conversations import to_tools
from evh.project import Refused, Stopped
from evh.project.hashing import hash_value
from evh.project.values import as_text, parse_json, parsed
from evh.runs.arms.base import CARRY_ON, Arm, ConnectionFailed, Question, failed, may_hold_images
from evh.runs.arms.images import user_turn, wrapped_turn
from evh.runs.arms.prompts import Template
from evh.runs.config import Config
from evh.scoring import Output


class ModelArm(Arm):
    """A model that is sent each item in a prompt, or as the conversation that it is."""

    concurrency = 16
    calls_models = True

    def __init__(self, config: Config, concurrency: int | None, dataset: Dataset | None = None) -> None:
        assert config.model is not None
        self.model = open_model(config.model, concurrency=concurrency or self.concurrency)
        self._system = Template(config.system) if config.system else None
        self._prompt, self._tools = Template(config.prompt or "{{ input }}"), tuple(config.tools)
        if not self._prompt.has_slots and not (self._system and self._system.has_slots):
            raise Refused("The prompt has no slot, so every item would get the same one.", "Put {{ input }} in it.")
        self.fields = [*config.fields, *self._prompt.fields, *(self._system.fields if self._system else ())]
        self._has_prompt = bool(config.prompt)
        self._keys_in_slots = self._prompt.keys | (self._system.keys if self._system else set())
        # JSON text is a conversation only if every item is one. Else it is what a user typed, and stays text.
        self.parses_text = dataset is not None and _holds_conversations_as_text(dataset)
        model, self.max_tokens = config.model.behaviour, self.model.max_tokens
        self.answers_hash = hash_value(
            [model, self.model.endpoint.shown, config.system, config.prompt, config.tools, self.parses_text]
        )
        self.ask = self._ask

    def _request(self, item: Item) -> Request:
        body = parse_json(item.body) if self.parses_text else item.body
        if messages := self._conversation(item, body):
            tools = self._tools or to_tools(body)
        else:
            messages, tools = [user_turn(item, self._prompt.fill(item, item.body))], self._tools
        if self._system:
            turns = [each for each in messages if each.role != "system"]
            messages = [Message("system", self._system.fill(item, item.body)), *turns]
        return Request(messages, tools)

    def _conversation(self, item: Item, body: Any) -> list[Message] | None:
        """With its roles, and the prompt around its last user turn. None if the prompt takes the whole body."""
        if not (messages := to_messages(body)):
            return None
        if all(each.role == "system" for each in messages):  # Then they are the question, which nothing may replace.
            messages = [Message("user", "\n\n".join(each.content for each in messages))]
        asked = [at for at, each in enumerate(messages) if each.role == "user"]
        if not asked or (self._has_prompt and messages[-1].role == "assistant"):
            return None
        turn = messages[asked[-1]]
        text = turn.content
        conversation = read_conversation(body) if isinstance(body, dict) else None
        own_keys = conversation.details if conversation else {}
        if rest := {key: each for key, each in own_keys.items() if key not in self._keys_in_slots}:
            text = f"{as_text(rest, sort_keys=False)}\n\n{text}"
        messages[asked[-1]] = wrapped_turn(turn, self._prompt.fill(item, text))
        return messages

    def check(self, item: Item) -> None:
        if (
            self._keys_in_slots or self.parses_text or not isinstance(item.body, str)
        ):  # Plain text always fits a prompt.
            self._request(item)

    def unpacks(self, item: Item) -> bool:
        if isinstance(item.body, dict) and "messages" not in item.body and self._conversation(item, item.body):
            return True
        return may_hold_images(item) and any(each.images for each in self._request(item).messages)

    def prepare(self) -> None:
        self.model.check_key()

    def check_cost_cap(self) -> None:
        self.model.max_cost(Request([]))

    def estimate(self, question: Question) -> tuple[int, float | None]:
        request, most = self._request(question.item), None
        with suppress(Refused):
            most = float(self.model.max_cost(request))
        return estimate_tokens(request), most

    def turns(self, item: Item) -> list[tuple[str, str]]:
        return [(each.role, each.content + " [image]" * len(each.images)) for each in self._request(item).messages]

    async def _ask(self, question: Question) -> Output:
        request = self._request(question.item)
        try:
            reply, seconds = await self._complete(request)
        except ModelUnusable as error:
            raise Stopped(str(error), CARRY_ON) from None
        except ModelError as error:
            return failed(question, str(error), ConnectionFailed if error.unreached else Output)
        return _output(question, request, reply, round(seconds, 6))

    async def _complete(self, request: Request) -> tuple[Reply, float]:
        return await self.model.complete_timed(request)


def _holds_conversations_as_text(dataset: Dataset) -> bool:
    return all(isinstance(item.body, str) and to_messages(parse_json(item.body)) for item in dataset)


def _output(question: Question, request: Request, reply: Reply, latency: float) -> Output:
    calls = [{"name": call.name, "arguments": parsed(call.arguments)} for call in reply.tool_calls]
    return Output(
        question.item.id,
        reply.text or calls or "",
        "empty" if reply.malformed else reply.status,  # A call that the vendor rejected is no answer, and so wrong.
        question.repeat,
        cost=None if reply.cost is None else float(reply.cost),
        latency=latency,
        tool_calls=calls if calls or request.tools else None,
        model=reply.model,
        input_tokens=reply.usage.input_tokens if reply.usage else None,
        output_tokens=reply.usage.output_tokens if reply.usage else None,
    )
