"""Agents behind a gate: the loop, the gateway, the journal, and what reads it.

Start with `loop.agent` for evh's own loop, or `gate.gateway` for the gate alone. `journal` records each run in one of
the `stores`, `replays` runs it again, and `grounding` is the built-in verifier.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
