"""Keeping an item's images as images while its text goes through a prompt."""

import re

from msgspec.structs import replace

from evh.datasets import Item
from evh.models import Image, Message
from evh.project.values import parts

_INLINE_IMAGE = re.compile(r"data:image/(png|jpeg|gif|webp);base64,[\w+/=-]+", re.ASCII)


def wrapped_turn(turn: Message, prompt: str) -> Message:
    """A turn whose text has been put into a prompt, with each image still at its place in that text."""
    start = prompt.find(turn.content) if turn.images else -1
    images = tuple(
        replace(image, position=None if start < 0 or image.position is None else start + image.position)
        for image in turn.images
    )
    return replace(turn, content=prompt, images=images)


def user_turn(item: Item, prompt: str) -> Message:
    """A filled prompt as a turn. A value of the item that is wholly a `data:` URL of an image is sent as that image."""
    if "data:image/" not in prompt:
        return Message("user", prompt)
    values = {part for part in parts([item.body, item.fields]) if isinstance(part, str)}
    text, images, start = "", [], 0
    for found in _INLINE_IMAGE.finditer(prompt):
        if found[0] in values:
            text += prompt[start : found.start()]
            images.append(Image(found[0], position=len(text)))
            start = found.end()
    return Message("user", text + prompt[start:], images=tuple(images))
