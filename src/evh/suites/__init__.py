"""The red team, and the gate for CI.

Start with `red_team` for attacks on an agent, and with `ci` for `evh check`. `invariants` declares what must never
happen, and `trajectories` measures the verifier.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
