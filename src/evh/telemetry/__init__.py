"""Traces and usage, through OpenTelemetry. Its SDK is imported only by what needs it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
