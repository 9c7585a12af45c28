"""Agents behind a gate: the loop, the gateway, the journal, and what reads it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
