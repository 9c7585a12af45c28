"""Models behind one interface, for arms, judges and agents.

Start with `interface` (requests and replies) and `client` (`open_model`, and the retries around a call). `wire` makes
one try and prices it, `apis` writes and reads each vendor's format, and `failures` says what a failed try means.
An SDK is imported only when a call needs it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
