"""Capacity, integrated over a window."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import NamedTuple

from slurm_hooks import hostlist
from slurm_hooks.ledger.fleet import (
    DOWN,
    DRAINED,
    DRAINING,
    FOREVER,
    MAINTENANCE,
    Counts,
    Fleet,
    Reservation,
    SetAside,
    Use,
)
from slurm_hooks.ledger.hours import Window

BASES = ("installed", "schedulable", "tenant")
SHARED, SET_ASIDE = "shared", "set_aside"
RESERVED, BEFORE_MAINTENANCE = "reserved", "before_maintenance"
# A free GPU's second goes to the first of these that applies.
UNAVAILABLE = (MAINTENANCE, DOWN, DRAINED)
_ORDER = (*UNAVAILABLE, SET_ASIDE, RESERVED)
_HELD_IN_RESERVATION = "held in reservation"
LEAD_SECONDS = 24 * 3600

Node = tuple[str, str]


class Spell(NamedTuple):
    """A stretch in which a node's free GPUs, or a share of them, count under one heading."""

    start: int
    end: int
    heading: str
    owner: str = ""
    share: float = 1


class Capacity(NamedTuple):
    # GPU-seconds by model, and then by heading: `installed`, and where its free part went.
    by_model: dict[str, dict[str, float]]
    # Reserved and idle GPU-seconds by the reservations' owner.
    by_owner: dict[str, list[float]]
    # Nodes in a maintenance reservation whose GPUs no record gives.
    unknown_nodes: int = 0


def base_seconds(seconds: Mapping[str, float], base: str) -> float:
    less = (SHARED, *UNAVAILABLE, SET_ASIDE)[: (1, 4, 5)[BASES.index(base)]]
    return seconds.get("installed", 0) - sum(seconds.get(heading, 0) for heading in less)


def summed(capacity: Capacity) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for seconds in capacity.by_model.values():
        for heading, amount in seconds.items():
            sums[heading] += amount
    return sums


class Plan:
    """The nodes that were not simply available. Only their jobs need to be looked at."""

    def __init__(self, fleet: Fleet, window: Window, set_aside: SetAside) -> None:
        self._fleet = fleet
        self._window = window
        self._sizes: dict[Node, list[tuple[int, int, Counts]]] = defaultdict(list)
        self._cpus: dict[Node, int] = {}
        self._unknown: set[Node] = set()
        self.spells: dict[Node, list[Spell]] = defaultdict(list)
        self.clusters = {size.cluster for size in fleet.sizes} | fleet.recorded_from.keys()
        self._learn_nodes()
        for outage in fleet.outages:
            cause = DRAINED if outage.cause == DRAINING else outage.cause
            self._add(outage[:2], Spell(outage.start, outage.end, cause))
        for reservation in fleet.reservations:
            self._add_reservation(reservation, set_aside.reservations)
        for name in hostlist.expand(set_aside.nodes):
            for cluster in self.clusters:
                self._add((cluster, name), Spell(*window, SET_ASIDE))

    def capacity(self, uses: Mapping[Node, Sequence[Use]]) -> Capacity | None:
        """None unless the records cover the whole window."""
        by_model: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        by_owner: dict[str, list[float]] = defaultdict(lambda: [0, 0])
        installed = self._installed()
        if installed is None:
            return None
        for model, seconds in installed.items():
            by_model[model]["installed"] = seconds
        for node in self.spells.keys() | uses.keys():
            for heading, owner, gpus, amount in self._sweep(node, uses.get(node, ())):
                if heading in (RESERVED, _HELD_IN_RESERVATION):
                    by_owner[owner][0] += amount
                    by_owner[owner][1] += amount * (heading == RESERVED)
                if heading != _HELD_IN_RESERVATION:
                    for model, count in gpus.items():
                        by_model[model][heading] += amount * count / sum(gpus.values())
        plain = {model: dict(seconds) for model, seconds in by_model.items()}
        return Capacity(plain, dict(by_owner), len(self._unknown))

    def _learn_nodes(self) -> None:
        fleet = self._fleet
        for record in sorted(fleet.installed, key=lambda record: record.start):
            # A node that was there when recording began is taken to have been there before.
            start = 0 if record.start <= fleet.recorded_from[record.cluster] else record.start
            self._sizes[record[:2]].append((start, record.end, record.gpus))
            self._cpus[record[:2]] = record.cpus
        for outage in fleet.outages:
            until = fleet.recorded_from.get(outage.cluster, FOREVER)
            if outage.gpus and outage.start < until:
                self._sizes[outage[:2]].insert(
                    0, (outage.start, min(outage.end, until), outage.gpus)
                )
        for node, gpus in fleet.last_sizes.items():
            self._sizes[node].append((0, FOREVER, gpus))

    def _add(self, node: Node, spell: Spell) -> None:
        if (
            node in self._sizes
            and spell.start < self._window.until
            and spell.end > self._window.since
        ):
            self.spells[node].append(spell)

    def _add_reservation(self, reservation: Reservation, set_aside: str) -> None:
        nodes = [(reservation.cluster, name) for name in hostlist.expand(reservation.nodelist)]
        start, end = reservation.start, reservation.end
        if reservation.is_maintenance:
            spells = [
                Spell(start, end, MAINTENANCE),
                Spell(start - LEAD_SECONDS, start, BEFORE_MAINTENANCE),
            ]
            if reservation.cluster not in self._fleet.recorded_from and start < self._window.until:
                self._unknown.update(node for node in nodes if node not in self._sizes)
        else:
            gpus = sum(sum(self._gpus(node, start).values()) for node in nodes)
            cpus = sum(self._cpus.get(node, 0) for node in nodes)
            # One of some cores, and no GPU, leaves the GPUs to other jobs.
            share = min(1, reservation.gpus / gpus) if reservation.gpus and gpus else 1
            if not reservation.gpus and (reservation.cpus or cpus) < cpus:
                return
            heading = SET_ASIDE if fnmatchcase(reservation.name, set_aside) else RESERVED
            spells = [Spell(start, end, heading, reservation.owner or "", share)]
        for node in nodes:
            for spell in spells:
                self._add(node, spell)

    def _gpus(self, node: Node, at: int) -> Counts:
        return next((g for start, end, g in self._sizes.get(node, ()) if start <= at < end), {})

    def _installed(self) -> Counter[str] | None:
        fleet, (since, until) = self._fleet, self._window
        seconds: Counter[str] = Counter()
        for cluster in self.clusters:
            edge = min(max(fleet.recorded_from.get(cluster, FOREVER), since), until)
            sizes = sorted(
                size[1:] for size in fleet.sizes if size.cluster == cluster and size.start < edge
            )
            if edge > since and (not sizes or sizes[0][0] > since):
                return None
            # Each size stands until the next, as Slurm leaves a gap while its controller is down.
            ends = [*(size[0] for size in sizes[1:]), edge]
            spans = [(max(s, since), end, g) for (s, _, g), end in zip(sizes, ends, strict=False)]
            spans += [
                (max(record.start, edge), min(record.end, until), record.gpus)
                for record in fleet.installed
                if record.cluster == cluster
            ]
            for start, end, gpus in spans:
                for model, count in gpus.items():
                    seconds[model] += count * max(0, end - start)
        return +seconds or None

    def _sweep(self, node: Node, uses: Sequence[Use]) -> Iterator[tuple[str, str, Counts, float]]:
        """Backwards, since a GPU waits for maintenance only if no job has it before then."""
        since, until = self._window
        spells = self.spells.get(node, [])
        changes: dict[int, list[tuple[Use, int]]] = defaultdict(list)
        for use in uses:
            changes[use.end].append((use, 1))
            changes[use.start].append((use, -1))
        spans = [spell[:2] for spell in spells] + [size[:2] for size in self._sizes.get(node, ())]
        edges = {since, until, *changes, *(edge for span in spans for edge in span)}
        held = most_held = 0.0
        slots: Counter[int] = Counter()
        for end, start in pairwise(sorted(edges, reverse=True)):
            for use, sign in changes.get(end, ()):
                if use.device is None:
                    held += sign * use.gpus
                else:
                    slots[use.device] += sign
            now = [spell for spell in spells if spell.start <= start < spell.end]
            waiting = any(spell.heading == BEFORE_MAINTENANCE for spell in now)
            most_held = max(most_held, held) if waiting else 0
            if start < since or end > until:
                continue
            shared = sum(count > 0 for count in slots.values())
            gpus = self._gpus(node, start) or {"": shared}
            total, seconds = sum(gpus.values()) - shared, end - start
            if shared:
                yield SHARED, "", gpus, shared * seconds
            ranked = (spell for heading in _ORDER for spell in now if spell.heading == heading)
            if total > 0 and (spell := next(ranked, None)):
                free = max(0, total * spell.share - held)
                yield spell.heading, spell.owner, gpus, free * seconds
                if spell.heading == RESERVED:
                    yield (
                        _HELD_IN_RESERVATION,
                        spell.owner,
                        gpus,
                        (total * spell.share - free) * seconds,
                    )
            elif total > most_held and waiting:
                yield BEFORE_MAINTENANCE, "", gpus, (total - most_held) * seconds
