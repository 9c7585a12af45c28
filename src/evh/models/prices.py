"""What tokens cost: at the config's price, else at the price that genai-prices lists for that model at that API."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from evh.models.interface import Usage
from evh.models.spec import Price

# What a name may have beyond its entry in the list: a release, and on Bedrock a version or a region.
_OPTIONAL_PARTS = (
    re.compile(r"[-@](latest|20\d{6}|20\d\d-\d\d-\d\d)$"),
    re.compile(r"-v\d+(:\d+)?$"),
    re.compile(r"^(us|eu|au|jp|apac|us-gov|global)\."),
)


class Pricing(NamedTuple):
    """One model's rates, and where they came from."""

    source: str
    charge: Callable[[Usage], Decimal]

    def cost(self, usage: Usage) -> Decimal | None:
        """None for counts that cannot be true."""
        counts = (_uncached(usage), _short_writes(usage), *msgspec.structs.astuple(usage))
        return self.charge(usage) if min(counts) >= 0 else None

    def most(self, input_tokens: int, output_tokens: int, *, one_hour_cache: bool = False) -> Decimal:
        """The cost if the cache works against us: writing to it can be dearer than plain input."""
        cached = ((0, 0, 0), (input_tokens, 0, 0), (0, input_tokens, input_tokens if one_hour_cache else 0))
        return max(self.charge(Usage(input_tokens, output_tokens, *counts)) for counts in cached)


def configured_pricing(price: Price) -> Pricing:
    """The pricing that a config's `price` states."""
    one_hour = price.cache_write if price.cache_write_1h is None else price.cache_write_1h
    plain, output, cache_read, cache_write, cache_write_1h = (
        Decimal(str(price.input if rate is None else rate)) / 1_000_000
        for rate in (price.input, price.output, price.cache_read, price.cache_write, one_hour)
    )

    def charge(usage: Usage) -> Decimal:
        written = _short_writes(usage) * cache_write + usage.cache_write_1h_tokens * cache_write_1h
        cached = usage.cache_read_tokens * cache_read + written
        return _uncached(usage) * plain + cached + usage.output_tokens * output

    return Pricing("config", charge)


@lru_cache(maxsize=256)
def listed_pricing(vendor: str, model: str, settings: tuple[tuple[str, str], ...] = ()) -> Pricing | None:
    """The list's pricing for a model, if it names it in full.

    Args:
        vendor: The API's address or, if only pydantic-ai knows that, the vendor's name.
        model: The model's name there.
        settings: Those of the call that can change its price, such as a service tier.
    """
    import genai_prices

    try:
        if "://" in vendor:
            found = genai_prices.calc_price(genai_prices.Usage(), model, provider_api_url=vendor)
        else:
            found = genai_prices.calc_price(genai_prices.Usage(), model, provider_id=vendor)
    except LookupError:
        return None
    names = {model.lower(), *(part.sub("", model.lower()) for part in _OPTIONAL_PARTS)}
    if found.model.id.lower() not in names and not any(_names_whole(found.model.match, name) for name in names):
        return None

    def charge(usage: Usage) -> Decimal:
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            cache_write_1h_tokens=usage.cache_write_1h_tokens,
        )
        return found.model.calc_price(counts, found.provider, price_context=dict(settings)).total_price  # as of now

    if not charge(Usage(1, 1)) and "free" not in found.model.id:  # The list also has models with no rate for tokens.
        return None
    return Pricing(f"{found.provider.id}/{found.model.id} (genai-prices {genai_prices.__version__})", charge)


def _names_whole(clause: Any, name: str) -> bool:
    """Whether a rule of the price list spells out the whole name. Its own test accepts any name with a known start."""
    if clauses := getattr(clause, "or_", None) or getattr(clause, "and_", None):
        return any(_names_whole(each, name) for each in clauses)
    if pattern := getattr(clause, "regex", None):
        return re.fullmatch(pattern, name) is not None
    return any(name == text.lower() for text in vars(clause).values())


def _uncached(usage: Usage) -> int:
    return usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens


def _short_writes(usage: Usage) -> int:
    return usage.cache_write_tokens - usage.cache_write_1h_tokens
