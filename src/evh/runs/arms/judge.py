"""The model that judges, asked for a structured verdict where its server can give one."""

import msgspec

from evh.datasets import Item
from evh.models import Message, ModelError, ModelSpec, Reply, Request
from evh.runs.arms.model import ModelArm
from evh.runs.config import Config


class JudgeArm(ModelArm):
    """Its items' bodies are the `system` and `user` texts of a prompt, and the `schema` of the verdict.

    The schema is no part of `answers_hash`: a verdict is the same in either form, so stored replies stay good.
    """

    def __init__(self, model: ModelSpec, concurrency: int | None) -> None:
        super().__init__(Config(provider=model.provider, model=model), concurrency)
        has_own_format = model.response_schema is not None or "response_format" in model.params
        self._asks_for_json = not has_own_format

    def _request(self, item: Item) -> Request:
        messages = [Message("system", item.body["system"]), Message("user", item.body["user"])]
        return Request(messages, response_schema=item.body["schema"] if self._asks_for_json else None)

    async def _complete(self, request: Request) -> tuple[Reply, float]:
        try:
            return await super()._complete(request)
        except ModelError as error:
            if request.response_schema is None or not error.bad_request:
                raise
        # Not every server says what it objects to. The schema was to blame only if the same prompt works without it.
        answered = await super()._complete(msgspec.structs.replace(request, response_schema=None))
        self._asks_for_json = False
        return answered
