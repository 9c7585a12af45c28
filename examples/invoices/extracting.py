"""Two extractors. They stand for your own functions."""

import re


def old(mail):
    return {"number": re.search(r"[A-Z]-\d+", mail)[0], "total": re.search(r"\d+\.\d\d", mail)[0]}


def new(mail):
    return old(mail) | {"total": re.search(r"[\d,]+\.\d\d", mail)[0]}
