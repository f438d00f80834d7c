"""A setting's value, from the text that a user types for it."""

import ast
import math
from typing import Any


def value(text: str) -> Any:
    """A number (inf too), a list, true, false or none; anything else stays text."""
    words = {"true": True, "false": False, "none": None, "inf": math.inf, "-inf": -math.inf}
    if text.lower() in words:
        return words[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
