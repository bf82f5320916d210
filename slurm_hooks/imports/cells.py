"""The cells and numbers of a plain CSV table."""

import csv
import math
import re
from collections.abc import Iterator

from slurm_hooks.errors import GpueffError
from slurm_hooks.imports.tables import Table, split_quoted
from slurm_hooks.problems import Problems, quoted

_UNKNOWN = frozenset(
    {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "not supported", "unknown error"}
    | {"gpu is lost", "gpu requires reset", "insufficient permissions"}
)
_UNIT = re.compile(r"(?:%|MiB|W)$")


def named_rows(table: Table, problems: Problems) -> Iterator[tuple[int, list[str]]]:
    width = len(table.columns)
    named = len("|".join(table.columns).rstrip("|").split("|"))
    delimiter = table.delimiter
    for number, line in table.lines:
        try:
            is_quoted = '"' in line and delimiter and len(delimiter) == 1
            cells = split_quoted(line, delimiter or "") if is_quoted else line.split(delimiter)
        except csv.Error as error:
            problems.leave_out(f"bad quoting: {error}", number)
            continue
        if " " in line or "\t" in line or "\xa0" in line:
            cells = [cell.strip() for cell in cells]
        if not any(cells):
            continue
        if len(cells) != width and (len(cells) < named or any(cells[width:])):
            problems.leave_out(f"{len(cells)} cells where the header has {width}", number)
            continue
        yield number, cells


def require(table: Table, *names: str) -> list[int]:
    """The places of columns that must be there."""
    keys = [name.replace("_", "").replace(".", "") for name in names]
    if missing := [name for name, key in zip(names, keys, strict=True) if key not in table.columns]:
        raise GpueffError(f"no column {', '.join(missing)}; this file needs {','.join(names)}")
    if twice := [
        name for name, key in zip(names, keys, strict=True) if table.columns.count(key) > 1
    ]:
        raise GpueffError(f"more than one column is named {twice[0]}")
    return [table.columns.index(key) for key in keys]


def number(text: str, column: str) -> float | None:
    """A number with an optional unit and a decimal point or comma. None where it is not known."""
    try:
        value = float(text)
    except ValueError:
        if text.strip("[]").lower() in _UNKNOWN:
            return None
        bare = _UNIT.sub("", text)
        try:
            value = float(bare.replace(",", "."))
        except ValueError:
            raise ValueError(f"{column} {quoted(text)} is not a number") from None
    return value if math.isfinite(value) else None
