"""Two ticket routers. They stand for your own functions, which may be async and may call any model."""

import re


def old(ticket):
    if re.search("charged|refund|payment", ticket.lower()):
        return "billing"
    return "bug" if re.search("crash|error|broken", ticket) else "how-to"


def new(ticket):
    if re.search("hacked|stranger", ticket):
        return "security"
    if re.search("charged|refund|payment|invoice|price", ticket.lower()):
        return "billing"
    return "bug" if re.search("crash|error|broken|freezes", ticket) else "how-to"
