"""A colour for each learner, which is the same from one report to the next."""

import zlib
from collections.abc import Iterable

from abm._io.page import COLOURS, INK
from abm.learning import COMPARED, LEARNERS

BUILT_IN = {"oracle": INK} | dict(zip(LEARNERS, COLOURS, strict=False))
SPARE = [colour for colour in COLOURS if colour not in {BUILT_IN[name] for name in COMPARED}]
"""For users' own learners, which are most often seen beside those that are compared by default."""


def learner_colours(learners: Iterable[str]) -> dict[str, str]:
    """In order of first appearance. A built-in learner always has its own colour. The name of any
    other picks one, and gives way to the next only if one of the `learners` has that already."""
    names = list(dict.fromkeys(learners))
    found = {name: BUILT_IN[name] for name in names if name in BUILT_IN}
    for name in sorted(set(names) - found.keys()):
        first = zlib.crc32(name.encode(errors="replace")) % len(SPARE)
        wanted = [*SPARE[first:], *SPARE[:first], *COLOURS]
        found[name] = next((each for each in wanted if each not in found.values()), wanted[0])
    return {name: found[name] for name in names}
