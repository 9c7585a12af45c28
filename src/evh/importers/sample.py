"""The sample rule, which decides each record by its id alone."""

from hashlib import sha256
from math import ceil

import msgspec

from evh.project.errors import Refused


class Sample(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Keeps a record when the first 8 bytes of sha256("SEED:ID"), big-endian, over 2^64, are below the rate.

    Args:
        rate: The share of records to keep, from 0 to 1.
        seed: Another seed draws another sample.

    Raises:
        Refused: The rate is outside 0 to 1.

    Example:
        kept = [id for id in ids if Sample(0.01).keeps(id)]
    """

    rate: float
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.rate <= 1:
            raise Refused(f"The sample rate is {self.rate}, and must be from 0 to 1.", "For 1 in 1,000, give 0.001.")

    def keeps(self, id: str) -> bool:
        """Whether the record with this id is in the sample."""
        return bool(self.choose([id]))

    def rank(self, id: str) -> int:
        """The number that is compared with the rate, out of 2^64. The lower it is, the sooner a record is kept."""
        return int.from_bytes(sha256(f"{self.seed}:{id}".encode()).digest()[:8])

    def choose(self, ids: list[str]) -> list[int]:
        """The places of the ids that are kept."""
        if self.rate == 1:
            return list(range(len(ids)))
        # Copying a hash that has the seed in it is quicker than starting one.
        new_seeded_hash = sha256(f"{self.seed}:".encode()).copy
        limit = ceil(self.rate * 2**64).to_bytes(8)
        places = []
        for place, id in enumerate(ids):
            id_hash = new_seeded_hash()
            id_hash.update(id.encode())
            if id_hash.digest() < limit:
                places.append(place)
        return places
