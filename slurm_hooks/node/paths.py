"""Where hooks, jobs and the sampler meet. The hooks spell the same paths in sh."""

import os


def run_dir() -> str:
    return os.environ.get("GPUEFF_RUN_DIR") or "/run/gpueff"


def mark_file(job_id: str) -> str:
    return f"{run_dir()}/marks/{job_id}"
