"""Gate, record and evaluate LLM systems in production.

Start with `evaluate` to compare arms, or with `evh.agent` to put an agent behind the gate.
"""

import lazy_loader

__version__ = "0.2.0"

# Start-up time is a feature, so here and in the larger packages each name in __init__.pyi is loaded on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
