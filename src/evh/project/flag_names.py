"""Messages name the terminal's flags. Python, the pages and MCP put their own words in those places."""

import re
from collections.abc import Mapping

# A whole command keeps its flags, and what is quoted is the user's.
_KEPT_OR_FLAG = re.compile(r"(?:: |`)evh .*|(?<!\w)'[^'\n]*'|(?<![\w-])--[a-z-]+")


def with_flags_as(names: Mapping[str, str], text: str) -> str:
    """The text with each flag that is among `names`, such as --max-cost, replaced by its name there."""
    return _KEPT_OR_FLAG.sub(lambda found: names.get(found[0], found[0]), text)
