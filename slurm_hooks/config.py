"""The site's settings: one optional TOML file."""

import os
from typing import Any, NamedTuple

from slurm_hooks.errors import GpueffError
from slurm_hooks.ledger.kinds import KINDS, KindRule

DEFAULT_PATH = "/etc/gpueff/config.toml"
_STATE_DIR = "/var/lib/gpueff"


class SamplerConfig(NamedTuple):
    interval_seconds: int = 5
    ship_seconds: int = 120
    release_seconds: int = 300
    journal: str = "/var/lib/gpueff-node/journal.db"
    gpu_order: str = "auto"
    spool_user: str = "gpueff"


class SlurmConfig(NamedTuple):
    bin_dir: str = ""
    timeout_seconds: int = 300


class Config(NamedTuple):
    database: str = ""
    spool: str = "/var/spool/gpueff"
    templates: str = "/etc/gpueff/reports"
    sampler: SamplerConfig = SamplerConfig()
    slurm: SlurmConfig = SlurmConfig()
    kinds: tuple[KindRule, ...] = ()


def load(path: str | None, database: str | None = None) -> Config:
    config = _read(path or DEFAULT_PATH) if path or os.path.exists(DEFAULT_PATH) else Config()
    return config._replace(database=database or config.database or _default_database())


def _default_database() -> str:
    if os.path.isdir(_STATE_DIR) or os.geteuid() == 0:
        return f"{_STATE_DIR}/gpueff.db"
    data_home = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return f"{data_home}/gpueff/gpueff.db"


def _read(path: str) -> Config:
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            return _parse(tomllib.loads(file.read()))
    except OSError as error:
        raise GpueffError(f"cannot read the configuration {path}: {error.strerror}") from error
    except ValueError as error:
        raise GpueffError(f"{path}: {error}") from error


def _parse(document: dict[str, Any]) -> Config:
    sampler = SamplerConfig(**_checked(document.pop("sampler", {}), SamplerConfig(), "sampler."))
    slurm = SlurmConfig(**_checked(document.pop("slurm", {}), SlurmConfig(), "slurm."))
    tables = document.pop("kinds", [])
    if not isinstance(tables, list):
        raise ValueError("write each rule under its own [[kinds]] heading")
    kinds = tuple(
        KindRule(**{"kind": "", **_checked(table, KindRule(""), "kinds.")}) for table in tables
    )
    if any(rule.kind not in KINDS for rule in kinds):
        raise ValueError(f"kinds.kind must be one of {', '.join(KINDS)}")
    if sampler.gpu_order not in ("auto", "nvml", "minor"):
        raise ValueError("sampler.gpu_order must be one of auto, nvml, minor")
    return Config(**_checked(document, Config(), ""), sampler=sampler, slurm=slurm, kinds=kinds)


def _checked(table: object, defaults: NamedTuple, prefix: str) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError(f"{prefix.rstrip('.')} must be a table")
    for key, value in table.items():
        if key not in defaults._fields:
            known = ", ".join(defaults._fields)
            raise ValueError(f"unknown key {prefix}{key}; the keys here are {known}")
        if isinstance(getattr(defaults, key), int):
            if type(value) is not int or value < 1:
                raise ValueError(f"{prefix}{key} must be a whole number above 0")
        elif not isinstance(value, str):
            raise ValueError(f"{prefix}{key} must be text in quotes")
    return table
