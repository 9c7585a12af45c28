"""A synthetic conversation with images, reasoning, a call and its result."""

import base64
import struct
import zlib


def png(width=2, height=2):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = (b"\0" + b"\x33\x77\xcc" * width) * height
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    image = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return "data:image/png;base64," + base64.b64encode(image).decode()


def conversation(*images):
    asked = [{"type": "text", "text": "What is <b>this</b>?"}]
    asked += [{"type": "image_url", "image_url": {"url": image}} for image in images]
    call = {"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": '{"q":"square"}'}}
    return [
        {"role": "user", "content": asked},
        {"role": "assistant", "content": None, "reasoning_content": "I should look.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": '{"found":1}'},
        {"role": "user", "content": "Well?"},
    ]
