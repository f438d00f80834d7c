"""Printing in whatever encoding the output has, as when it is redirected on Windows."""

import codecs
import io
import sys

_HANDLER = "abm.spell_out"
_SYMBOLS = {
    **{"±": "+/-", "−": "-", "×": "x", "·": "*", "√": "sqrt", "≈": "~", "≤": "<=", "≥": ">="},
    **{"²": "^2", "ᵀ": "^T", "₀": "0", "₁": "1", "…": "...", "’": "'", "\u0302": "_hat"},
    **{"α": "alpha", "β": "beta", "δ": "delta", "ε": "epsilon", "η": "eta", "κ": "kappa"},
    **{"λ": "lambda", "μ": "mu", "π": "pi", "σ": "sigma", "Γ": "Gamma", "Δ": "Delta", "∝": "~"},
}


def print_any_text() -> None:
    """From now on, standard output and error spell out a character that their encoding lacks."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors=_HANDLER)


def as_printed(text: str) -> str:
    """`text` as standard output will show it, so that a table can measure its columns."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, _HANDLER).decode(encoding, "surrogateescape")


def _spell_out(error: UnicodeError) -> tuple[str | bytes, int]:
    """A symbol of mathematics in ASCII, and any other character as Python would escape it."""
    assert isinstance(error, UnicodeEncodeError)
    character, rest = error.object[error.start], error.start + 1
    if "\udc80" <= character <= "\udcff":  # a byte of a file's name, which must stay that byte
        return character.encode("ascii", "surrogateescape"), rest
    return _SYMBOLS.get(character, ascii(character)[1:-1]), rest


codecs.register_error(_HANDLER, _spell_out)
