"""Slurm's bracket lists, such as gpu[01-04,7] and /dev/nvidia[0-3].

The sampler needs these with the standard library alone, and in the order written.
"""

import re
from collections.abc import Iterator
from itertools import islice

MAX_NAMES = 1_000_000
_ENTRY = re.compile(r"(?:[^,\[]|\[[^\]]*\])+")
_BRACKET = re.compile(r"\[(\d+(?:-\d+)?(?:,\d+(?:-\d+)?)*)\]")


def expand(hostlist: str) -> list[str]:
    names = (name for entry in _ENTRY.findall(hostlist) for name in _expand_entry(entry))
    return list(islice(names, MAX_NAMES))


def _expand_entry(entry: str) -> Iterator[str]:
    bracket = _BRACKET.search(entry)
    if bracket is None:
        yield entry
        return
    for span in bracket[1].split(","):
        low, _, high = span.partition("-")
        for number in range(int(low), int(high or low) + 1):
            for tail in _expand_entry(entry[bracket.end() :]):
                yield f"{entry[: bracket.start()]}{number:0{len(low)}}{tail}"
