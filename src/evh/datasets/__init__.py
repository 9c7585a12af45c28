"""Datasets: frozen lists of items, in versions.

Start with `dataset`, which says what one stores. `create`, `from_capture`, `split` and `extend` each make one, through
`write`. `picks` sets items aside for the next version, and `hiding` hides a dataset's text.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
