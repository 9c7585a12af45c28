"""Helpers for testing agents without a real model.

Start with `scripted`, which has the model. `clock` has the clock.
"""

from evh.testing.clock import ManualClock
from evh.testing.scripted import ScriptedModel, call, raw_call, say

__all__ = ["ManualClock", "ScriptedModel", "call", "raw_call", "say"]
