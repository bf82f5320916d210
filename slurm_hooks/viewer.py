"""Whose jobs someone may see."""

from collections.abc import Sequence
from typing import NamedTuple

from slurm_hooks.ledger.allocations import Allocation


class Viewer(NamedTuple):
    """Someone who is not an admin. Where a viewer is None, all may be seen."""

    user: str
    # Those that the user coordinates, and all below them.
    accounts: Sequence[str] = ()

    def may_see(self, row: Allocation) -> bool:
        return row.user == self.user or row.account in self.accounts
