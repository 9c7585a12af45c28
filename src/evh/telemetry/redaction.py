"""Masking by pattern. It finds the common forms of keys, passwords and personal numbers, and will miss others."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from evh.project.errors import Refused
from evh.project.patterns import BadPattern, PatternTimeout, UserPattern

MASK = "[redacted]"
DEEPEST_QUOTING = 3  # JSON in a string in JSON

_SECRET_WORD = (
    r"(?:password|passwd|passphrase|secret|token|api[_ -]?key|access[_ -]?key|private[_ -]?key|secret[_ -]?key"
    r"|authorization|cookie|credentials?)"
)
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}$", re.IGNORECASE)
# Each pattern starts at a fixed word or the start of a run, and never backs up, so hostile text costs linear time.
_SECRET_FORMS = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,30}-----|\Z)"
    r"|(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:"
    r"(?:sk|pk|rk)[-_][\w-]{16,}+|(?:gh[pousr]|github_pat|hf|npm)_\w{20,}+|(?:xox[a-z]|glpat)-[\w-]{10,}+"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}+|eyJ[\w-]{8,}+(?:\.[\w-]*+){0,4}"
    r")"
    r"|(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])",
    re.DOTALL,
)
_LABELLED_SECRET = re.compile(
    r"(\b(?:Bearer|Basic) (?=[\w.~+/=-]{12}))[\w.~+/=-]++"
    r"|(://[^\s/:@]{0,100}+:)[^\s/@]{1,200}+(?=@)"
    rf"""|({_SECRET_WORD}\\{{0,8}}["']?(?: {{0,4}}[:=] {{0,4}}| is )(?:(?:Bearer|Basic) )?)"""
    r"""(?:"(?:[^"\\]|\\.)*+"?|\\++"[^"]*+"?|'[^']*+'?|[^\s,;&"'}]++)""",
    re.IGNORECASE,
)
_QUOTED = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+")
_CARD = re.compile(r"(?<![\w.-])(?:\d{13,19}|\d{4}(?:[ -]\d{4}){3}|\d{4}[ -]\d{6}[ -]\d{5})(?![\w-])")
_FLAG_LETTERS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}


class Redactor:
    """Masks secrets in text and in nested values."""

    def __init__(self, patterns: Iterable[str | re.Pattern[str]] = ()) -> None:
        """`patterns` are regular expressions to mask as well as the built-in ones."""
        try:
            given = [patterns] if isinstance(patterns, (str, re.Pattern)) else patterns
            self._patterns = [UserPattern(_with_flags(each)) for each in given]
        except (BadPattern, TypeError) as error:
            raise Refused(f"A pattern to mask is of no use: {error}.") from None

    def text(self, text: str, depth: int = 0) -> str:
        """A masked copy of a text, which lies inside `depth` JSON strings."""
        if "\\" in text and depth < DEEPEST_QUOTING:
            text = _QUOTED.sub(lambda found: self._unescaped(found[0], depth + 1), text)
        try:
            for pattern in self._patterns:
                text = pattern.replaced(text, MASK)
        except PatternTimeout:  # What the pattern would have found is not known, so none of the text may leave.
            return MASK
        text = _SECRET_FORMS.sub(MASK, text)
        text = _LABELLED_SECRET.sub(_mask_value, text)
        if "@" in text:
            text = _EMAIL.sub(MASK, text)
        return _CARD.sub(lambda found: MASK if _passes_luhn(found[0]) else found[0], text)

    def _unescaped(self, quoted: str, depth: int) -> str:
        """A JSON string is masked as what it stands for, since an escape beside or in a secret would hide it."""
        try:
            plain = json.loads(quoted)
        except ValueError:
            return quoted
        masked = self.text(plain, depth) if "\\" in quoted else plain
        return quoted if masked == plain else json.dumps(masked)

    def value(self, value: Any) -> Any:
        """A masked copy of nested values. Whatever is under a name such as `password` goes whole."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, bytes):
            return self.text(value.decode("latin-1")).encode("latin-1")
        if isinstance(value, Mapping):
            return {
                self.text(key): MASK if _SECRET_NAME.search(key) else self.value(each) for key, each in value.items()
            }
        return [self.value(each) for each in value] if isinstance(value, (list, tuple)) else value


def _mask_value(found: re.Match[str]) -> str:
    label = found[1] or found[2] or found[3]
    quote = re.match(r"""\\*["']|""", found[0][len(label) :])
    assert quote is not None
    return f"{label}{quote[0]}{MASK}{quote[0]}"


def _passes_luhn(number: str) -> bool:
    digits = [int(each) for each in reversed(number) if each.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * each, 10)) for each in digits[1::2])) % 10 == 0


def _with_flags(pattern: str | re.Pattern[str]) -> str:
    """A compiled pattern as text, with its flags inline."""
    if not isinstance(pattern, re.Pattern):
        return pattern
    letters = "".join(letter for flag, letter in _FLAG_LETTERS.items() if pattern.flags & flag)
    return f"(?{letters}){pattern.pattern}" if letters else pattern.pattern
