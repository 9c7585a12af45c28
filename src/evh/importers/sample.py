"""The sample rule, which decides each record by its id alone."""

from hashlib import sha256
from math import ceil

import msgspec

from evh.project.errors import Refused


class Sample(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Keeps a record when the first 8 bytes of sha256("SEED:ID"), big-endian, over 2^64, are below the rate."""

    rate: float
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.rate <= 1:
            raise Refused(f"The sample rate is {self.rate}, and must be from 0 to 1.", "For 1 in 1,000, give 0.001.")

    def keeps(self, id: str) -> bool:
        return bool(self.choose([id]))

    def choose(self, ids: list[str]) -> list[int]:
        """The places of the ids that are kept."""
        if self.rate == 1:
            return list(range(len(ids)))
        # Copying a hash that has the seed in it is quicker than starting one.
        seeded, limit = sha256(f"{self.seed}:".encode()).copy, ceil(self.rate * 2**64).to_bytes(8)
        places = []
        for at, id in enumerate(ids):
            drawn = seeded()
            drawn.update(id.encode())
            if drawn.digest() < limit:
                places.append(at)
        return places
