"""Accounts, rolled up through their parents."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from slurm_hooks.ledger.hours import Tally, total
from slurm_hooks.views.common import View, figures
from slurm_hooks.views.report.scope import Scope


def lineage(account: str, parents: Mapping[str, str]) -> tuple[str, ...]:
    """From the top, without Slurm's root."""
    line = [account]
    while (parent := parents.get(line[0], "root")) != "root" and parent not in line:
        line.insert(0, parent)
    return tuple(line)


def account_tree(scope: Scope, parents: Mapping[str, str]) -> list[View]:
    """Each account with all that is below it, and then its children, the largest first."""
    parts: dict[tuple[str, ...], list[Tally]] = defaultdict(list)
    for account, part in scope.by(lambda key: key.account or "").items():
        line = lineage(account, parents)
        line = line[line.index(scope.request.account) :] if scope.request.account in line else line
        for depth in range(len(line)):
            parts[line[: depth + 1]].append(part)
    sums = {line: total(own) for line, own in parts.items()}
    children = defaultdict(list)
    for line in sorted(sums, key=lambda line: (-sums[line].allocated, line)):
        children[line[:-1]].append(line)

    def below(parent: tuple[str, ...]) -> Iterator[View]:
        for line in children.get(parent, ()):
            own = {"account": scope.names("account", line[-1]), "depth": len(parent)}
            yield own | {"attempts": sums[line].attempts, **figures(sums[line])}
            yield from below(line)

    return list(below(()))
