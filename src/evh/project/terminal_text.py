"""Text from records, made safe to print."""

import re

# Escape codes, the marks that reorder text, and halves of characters.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(value: object) -> str:
    """Text in which nothing takes effect in a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(value).replace("\r\n", "\n"))
