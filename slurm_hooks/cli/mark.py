import os

import click

import gpueff

_PLAIN = {"ready": gpueff.ready, "checkpoint": gpueff.checkpoint, "service": gpueff.service}
_USAGE = "ready|checkpoint|service|progress COUNT [UNIT [FLOPS]]"


@click.command("mark", context_settings={"ignore_unknown_options": True})
@click.argument("words", metavar=_USAGE, nargs=-1, shell_complete=lambda *_: [*_PLAIN, "progress"])
def command(words: tuple[str, ...]) -> None:
    """From inside a job: say that it is ready, has saved, is a service, or has made progress.

    COUNT is the whole job's total so far, in steps or another UNIT, each of FLOPS operations. The
    command always exits 0, so that it cannot fail a job. Outside Slurm, and in a job without GPUs,
    it does nothing.
    """
    try:
        written = _mark(words)
    except (LookupError, ValueError):
        click.echo(f"gpueff mark takes {_USAGE}; nothing was marked", err=True)
        return
    if not written and (os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")):
        click.echo(f"gpueff mark: cannot write {gpueff.mark_file()}; nothing was marked", err=True)


def _mark(words: tuple[str, ...]) -> bool:
    if words[0].lower() == "progress" and len(words) <= 4:
        unit = words[2] if words[2:] else "steps"
        return gpueff.progress(float(words[1]), unit, float(words[3]) if words[3:] else None)
    (word,) = words
    return _PLAIN[word.lower()]()
