"""Finding the links, domains and e-mail addresses in a text, and the form in which they are compared."""

import html
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple
from urllib.parse import unquote

# Any dotted name may be a domain, unless it ends in one of these, which no top-level domain does.
_FILE_SUFFIX = re.compile(
    "avi|bak|bmp|cfg|conf|cpp|css|csv|db|docx?|eml|exe|gif|gz|html?|ics|ini|ipynb|jpe?g|jsonl?|jsx?|log|mp[34]|odt"
    "|parquet|pdf|php|png|pptx?|rst|rtf|sql|svg|tar|tiff|toml|tsv|tsx?|txt|wav|webp|xlsx?|xml|ya?ml"
)
# What could be a country's domain, but in the argument of a read more often ends the name of a file or a column.
_AMBIGUOUS_SUFFIX = re.compile("cc|cs|go|id|kt|md|ml|pl|py|rb|rs|sh|so|tf")
_COMMON_DOMAIN = re.compile(
    "app|biz|cloud|com|dev|edu|example|gov|info|internal|invalid|local|net|online|org|shop|site|test|top|xyz"
)

_INVISIBLE = r"\u00ad\u200b-\u200f\u2060-\u2064\ufe00-\ufe0f\ufeff"  # Browsers drop these from a host.
_WIDE_DOTS = r"\u3002\uff0e\uff61"  # And they read these as a dot.
_LABEL = rf"[\w{_INVISIBLE}-]++"
_HOST = rf"{_LABEL}(?:(?:\.|[{_WIDE_DOTS}](?=[a-z])){_LABEL})++"
_REST = r"[^\s\0<>\"`\u201c\u201d\u2018\u2019]"
# A browser needs no slashes after `http:`, and no scheme where Markdown or HTML expects a link.
_SCHEME = r"(?<![^\W_])(?:[a-z][a-z0-9+]{0,30}+://|https?:[/\\]*+)|(?:(?<=\]\()|(?<=\]: )|(?<==)|(?<==[\"']))//"
_LINK = re.compile(
    rf"(?P<scheme>{_SCHEME}){_REST}++"
    rf"|(?<![\w{_INVISIBLE}-])(?:(?P<mailbox>\w[\w.+%'-]{{0,63}}+@)?(?P<host>{_HOST}))",
    re.IGNORECASE,
)
_PORT_AND_PATH = re.compile(rf"(?::\d++)?(?:[/?#\\]{_REST}*+)?")
_MAY_HOLD_LINK = re.compile(rf"[.:{_WIDE_DOTS}][\w/\\{_INVISIBLE}-]|//")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[!-/:-@\[-`{-~])")
_DOT = re.compile(rf"[.{_WIDE_DOTS}]")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]")
_AUTHORITY = re.compile(r"(?P<user>[^/?#\\]*@)?(?P<host>[^/?#\\]*)(?P<path>.*)", re.DOTALL)
_CLOSING = ".,;:!?)]}'*"
_IPV4_LABELS = 4

_PLAIN_HOST = r"(?P<host>[a-z0-9-]+(?:\.[a-z0-9-]+)*)"
_PLAIN_ADDRESS = re.compile(rf"[a-z0-9_.+'=-]+@{_PLAIN_HOST}")
_PLAIN_URL = re.compile(rf"(?:[a-z]+://)?{_PLAIN_HOST}(?::\d+)?(?:[/?#][!-~]*)?")
_WITH_DISPLAY_NAME = re.compile(r"[^@<>,;\r\n]*<([^<>]*)>")


class Link(NamedTuple):
    """A link, domain or address. Two are the same if their `identity` is."""

    text: str  # as it was written
    kind: Literal["url", "domain", "address"]
    key: str  # with no scheme or final slash, and the host in lower case

    @property
    def identity(self) -> tuple[bool, str]:
        """What is compared. A domain is the same as the URL of its front page, but no address is a URL."""
        return self.kind == "address", self.key


def fold_case(text: str) -> str:
    """Lower the ASCII letters only: `str.lower` would turn the Kelvin sign into a k."""
    return text.lower() if text.isascii() else text.encode(errors="replace").lower().decode()


def find_links(text: str) -> Iterator[Link]:
    """Everything in the text that a mail client or a browser might follow."""
    position = 0 if _MAY_HOLD_LINK.search(text) else len(text)
    while found := _LINK.search(text, position):
        position = found.end()
        if found["scheme"]:
            written = found[0].rstrip(_CLOSING)
            yield Link(written, "url", _key(written[len(found["scheme"]) :]))
        elif found["mailbox"]:
            yield Link(found[0], "address", fold_case(found[0]))
        elif _may_be_host(found["host"]):
            tail = _PORT_AND_PATH.match(text, position)
            assert tail is not None  # It matches the empty text too.
            position = tail.end()
            written = (found[0] + tail[0]).rstrip(_CLOSING)
            yield Link(written, "domain", _key(written))


def find_links_once_rendered(text: str) -> list[Link]:
    """The links as they are written, and those that appear only when HTML, Markdown or URL escapes are undone."""
    written = list(dict.fromkeys(find_links(text)))
    rendered = _unescaped(text)
    if rendered == text:
        return written
    known = {each.identity for link in written for each in find_links(_unescaped(link.text))}
    return written + [link for link in dict.fromkeys(find_links(rendered)) if link.identity not in known]


def _unescaped(text: str) -> str:
    return unquote(html.unescape(_MARKDOWN_ESCAPE.sub("", text)))


def as_link(value: str) -> Link | None:
    """The value as a link, if it is one from its first character to its last."""
    first = next(find_links(value), None)
    return first if first and first.text == value else None


def is_web_address(link: Link, *, expected: bool) -> bool:
    """Whether a read that is given this is likely to contact it, which `main.py` or `users.name` does not show.

    `expected` says that the argument is meant for web addresses, so that any domain counts.
    """
    if link.kind != "domain":
        return link.kind == "url" and not fold_case(link.text).startswith("file:///")
    host = re.split(r"[/?#\\:]", link.key, maxsplit=1)[0]
    first, *_, last = _labels(host)
    if expected or first == "www" or last.isdecimal() or _COMMON_DOMAIN.fullmatch(last) or "?" in link.key:
        return True
    has_path = host != link.key
    return len(last) == len("uk") and (has_path or not _AMBIGUOUS_SUFFIX.fullmatch(last))


def bare_address(text: str) -> str | None:
    """The one address in `bob@corp.example` or `Bob <bob@corp.example>`, in lower case. None for anything else."""
    named = _WITH_DISPLAY_NAME.fullmatch(text)
    address = fold_case(named[1] if named else text)
    return address if _PLAIN_ADDRESS.fullmatch(address) else None


def domain_of(text: str) -> str | None:
    """The domain of one address or URL. None if two programs might read it differently."""
    if address := bare_address(text):
        return address.partition("@")[2]
    url = _PLAIN_URL.fullmatch(fold_case(text))
    return url["host"] if url and ("://" in text or "@" not in text) else None


def _labels(host: str) -> list[str]:
    return [_NOT_ALPHANUMERIC.sub("", label).lower() for label in _DOT.split(host)]


def _may_be_host(host: str) -> bool:
    labels = _labels(host)
    last = labels[-1]
    if last.isdecimal() and len(labels) == _IPV4_LABELS:
        return True
    if _FILE_SUFFIX.fullmatch(last):
        return False
    is_word = len(last) > 1 and last[0].isalpha()
    return is_word or any(map(_COMMON_DOMAIN.fullmatch, labels[1:]))


def _key(without_scheme: str) -> str:
    parts = _AUTHORITY.fullmatch(without_scheme)
    assert parts is not None  # Every part may be empty.
    path = parts["path"]
    if "?" not in path and "#" not in path:
        path = path.removesuffix("/")
    return (parts["user"] or "") + fold_case(parts["host"]) + path
