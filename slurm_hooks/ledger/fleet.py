"""What is known of a cluster's hardware over time."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

FOREVER = 2**62
DOWN, DRAINED, MAINTENANCE = "down", "drained", "maintenance"
# Slurm's events have a drain only once the node's last job has ended, so gpueff records this.
DRAINING = "draining"
# Whole GPUs by model. The empty name is a model that Slurm did not give.
Counts = Mapping[str, int]


class Outage(NamedTuple):
    cluster: str
    node: str
    start: int
    end: int
    cause: str
    gpus: Counts


class Size(NamedTuple):
    """A whole cluster's GPUs, from Slurm's events."""

    cluster: str
    start: int
    end: int
    gpus: Counts


class Installed(NamedTuple):
    """One node, as the reconciler recorded it."""

    cluster: str
    node: str
    start: int
    end: int
    gpus: Counts
    cpus: int


class Reservation(NamedTuple):
    cluster: str
    name: str
    start: int
    end: int
    is_maintenance: bool
    nodelist: str
    # Where it takes only part of its nodes, these say how much.
    cpus: int | None
    gpus: int | None
    owner: str | None


class Fleet(NamedTuple):
    """The records that bear on a window."""

    sizes: Sequence[Size]
    installed: Sequence[Installed]
    outages: Sequence[Outage]
    reservations: Sequence[Reservation]
    # By cluster: since when its nodes have been recorded.
    recorded_from: Mapping[str, int]
    # By cluster and node, where there is no inventory: the GPUs in its last event.
    last_sizes: Mapping[tuple[str, str], Counts]


class SetAside(NamedTuple):
    """What a site keeps back from its tenants: a host list, and a glob for reservations."""

    nodes: str = ""
    reservations: str = ""


class Use(NamedTuple):
    """GPUs that a job held on one node. For shared slots, `device` says which GPU they are on."""

    start: int
    end: int
    gpus: float
    device: int | None = None
