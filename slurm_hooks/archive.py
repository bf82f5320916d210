"""Issued reports, kept beside the database with the hours that each of them stated."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from slurm_hooks.config import Config
from slurm_hooks.views.common import View
from slurm_hooks.views.report import Request

_RECHECKED = 4
_STATED = ".stated.json"


def folder(config: Config) -> Path:
    return Path(config.report.archive or f"{config.database}.reports")


def stated(config: Config, request: Request) -> list[View]:
    """The last word on each of the latest windows up to the request's own."""
    latest: dict[tuple[int, ...], View] = {}
    with suppress(OSError):
        for path in sorted(folder(config).glob(f"*{_STATED}"))[-100:]:
            with suppress(ValueError, KeyError, TypeError):
                issue = json.loads(path.read_text())
                if issue["clusters"] == sorted(request.clusters):
                    latest |= {tuple(item["window"]): item for item in issue["stated"]}
    earlier = sorted((w for w in latest if w[1] <= request.window.until), key=lambda w: w[::-1])
    return [latest[window] for window in earlier[-_RECHECKED:]]


def issue(config: Config, clusters: Sequence[str], view: View, text: str, suffix: str) -> Path:
    window = [int(datetime.fromisoformat(view[end]).timestamp()) for end in ("since", "until")]
    said = [{"window": window, "hours": view["hours"]}]
    said += [{key: revision[key] for key in ("window", "hours")} for revision in view["revisions"]]
    name = f"{time.time_ns()}-{view['since'][:10]}-{view['until'][:10]}"
    folder(config).mkdir(mode=0o750, parents=True, exist_ok=True)
    path = folder(config) / f"{name}.{suffix}"
    path.write_text(text, encoding="utf-8")
    record = {"clusters": sorted(clusters), "stated": said}
    (folder(config) / f"{name}{_STATED}").write_text(json.dumps(record))
    return path
