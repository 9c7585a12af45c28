"""Traces and usage, through OpenTelemetry. Its SDK is imported only by what needs it.

Start with `tracing` (`Telemetry`, which makes every span). `llm` traces a model's calls, `names` lists the attributes,
and `redaction` and `processor` mask secrets.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
