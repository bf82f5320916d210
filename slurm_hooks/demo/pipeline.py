"""Feeding the simulated centre through the spool, the importer and the report."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from slurm_hooks import spool
from slurm_hooks.config import Config
from slurm_hooks.demo import centre, records
from slurm_hooks.errors import GpueffError
from slurm_hooks.imports import files
from slurm_hooks.ledger.hours import Window
from slurm_hooks.problems import Problems
from slurm_hooks.reconcile import batches
from slurm_hooks.render.html import page
from slurm_hooks.store import database, facts
from slurm_hooks.store.queries import Selection
from slurm_hooks.times import TimeReader
from slurm_hooks.views.common import View
from slurm_hooks.views.report import report_view


class Demo(NamedTuple):
    database: Path
    page: Path
    report: View
    examples: dict[str, str]


def run_demo(folder: Path, now: int) -> Demo:
    now -= now % 3600
    path, page_path = folder / "demo.db", folder / "report.html"
    _clear(path)
    runs = list(centre.simulate(now))
    problems = Problems()
    with tempfile.TemporaryDirectory() as scratch, database.writing(str(path)) as db:
        config = Config(spool=f"{scratch}/spool")
        _write_spool(Path(config.spool), runs)
        dump = Path(scratch, "jobs.sacct")
        dump.write_text("".join(records.sacct_lines(runs)))
        with database.transaction(db), dump.open("rb") as stream:
            facts.save(db, files.facts(stream, files.Options(TimeReader()), problems))
        batches.ingest(db, config, problems)
        window = Window(now - centre.WEEKS * 7 * 86400, now)
        report = report_view(db, window, Selection(), centre.NODES * centre.GPUS_A_NODE, now, None)
    report["notes"].insert(0, "All of this data is simulated.")
    page_path.write_text(page("report.html", report, config.templates), encoding="utf-8")
    return Demo(path, page_path, report, _examples(runs))


def _clear(path: Path) -> None:
    """Remove an earlier demo's database, and never any other."""
    try:
        with database.reading(str(path)) as db:
            if facts.clusters(db) - {records.CLUSTER}:
                raise GpueffError(f"{path} holds real jobs; give the demo another folder with -o")
    except database.NoDatabase:
        return
    database.remove(str(path))


def _write_spool(root: Path, runs: Sequence[centre.Run]) -> None:
    by_batch = defaultdict(list)
    for run in runs:
        for node, fact in records.node_facts(run):
            by_batch[node, run.end // 86400].append(fact)
    for (node, day), batch in by_batch.items():
        (root / node).mkdir(parents=True, exist_ok=True)
        (root / node / f"{day}{spool.SUFFIX}").write_bytes(spool.pack(batch))


def _examples(runs: Sequence[centre.Run]) -> dict[str, str]:
    wanted = {
        "preempted, then requeued": ("pretrain", "PREEMPTED"),
        "asked for 4 GPUs and used 1": ("one-gpu-code", "COMPLETED"),
        "an array with a failed task": ("sweep", "FAILED"),
    }
    first = {(r.job.workload.name, r.state): r.job.job_id.partition("_")[0] for r in reversed(runs)}
    return {what: first[key] for what, key in wanted.items() if key in first}
