import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from slurm_hooks.cli import cli, shared
from slurm_hooks.config import DEFAULT_PATH
from slurm_hooks.errors import GpueffError
from slurm_hooks.render.manual import man_pages
from slurm_hooks.resources import shipped

_COMPLETIONS = {
    "bash-completion/completions/gpueff": BashComplete,
    "zsh/site-functions/_gpueff": ZshComplete,
    "fish/vendor_completions.d/gpueff.fish": FishComplete,
}
_USUAL = {"hooks": "/etc/slurm", "units": "/etc/systemd/system", "share": "/usr/local/share"}
_SYSTEM_FILES = {
    "config.toml": Path(DEFAULT_PATH),
    "sysusers.conf": Path("/etc/sysusers.d/gpueff.conf"),
    "tmpfiles.conf": Path("/etc/tmpfiles.d/gpueff.conf"),
}
_SYSTEM_COMMANDS = (
    ["systemd-sysusers", "gpueff.conf"],
    ["systemd-tmpfiles", "--create", "gpueff.conf"],
)
_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command("install-files")
@click.option("--hooks", type=_FOLDER, help="Write prolog.d/ and epilog.d/ here: /etc/slurm.")
@click.option("--units", type=_FOLDER, help="Write the systemd units here: /etc/systemd/system.")
@click.option(
    "--share", type=_FOLDER, help="Write man pages and completions here: /usr/local/share."
)
@click.option("--plugin", type=_FOLDER, help="Write the Slurm plugin's source and Makefile here.")
@click.option("--mailprog", type=_FOLDER, help="Write gpueff-mailprog here: /etc/slurm.")
@click.option("--previous", metavar="PATH", help="With --mailprog: the MailProg that you use now.")
@click.option("--system", is_flag=True, help="All that the RPMs set up, in the usual places.")
def command(
    system: bool, previous: str | None, mailprog: Path | None, **folders: Path | None
) -> None:
    """Write the hooks, units, man pages, completions, MailProg or the plugin's source.

    Hooks and units name this copy of gpueff by its full path. Other files in those folders are
    left alone, and slurm.conf is not touched.
    """
    if system:
        folders = folders | {key: folders[key] or Path(usual) for key, usual in _USUAL.items()}
    if not (mailprog or any(folders.values())):
        raise click.UsageError("give --system, --hooks, --units, --share, --mailprog or --plugin")
    files = [*_files(**folders), *([_mailprog(mailprog, previous)] if mailprog else [])]
    for name, path in _SYSTEM_FILES.items() if system else ():
        if not path.exists():
            files.append((path, (shipped("packaging") / name).read_text()))
    os.umask(0o022)
    for path, text in files:
        path.parent.mkdir(parents=True, exist_ok=True)
        # Slurm must never find half a hook, and its globs pass over names with a leading dot.
        unfinished = path.with_name(f".{path.name}.new")
        unfinished.write_text(text, encoding="utf-8")
        unfinished.chmod(0o755 if text.startswith("#!") else 0o644)
        unfinished.replace(path)
        shared.emit(str(path))
    for words in _SYSTEM_COMMANDS if system else ():
        if subprocess.run(words).returncode:
            raise GpueffError(f"{' '.join(words)} failed")


def _files(
    hooks: Path | None, units: Path | None, share: Path | None, plugin: Path | None
) -> Iterator[tuple[Path, str]]:
    if plugin:
        for name in ("gpueff.c", "Makefile"):
            yield plugin / name, (shipped("spank") / name).read_text()
    if hooks:
        line = f"\ngpueff={_executable()}\n"
        for folder in ("prolog.d", "epilog.d"):
            for hook in sorted(shipped(folder).iterdir()):
                yield (
                    hooks / folder / hook.name,
                    hook.read_text().replace("\ngpueff=gpueff\n", line),
                )
    if units:
        start = f"ExecStart={_executable()}"
        for unit in sorted(shipped("packaging/systemd").iterdir()):
            yield units / unit.name, unit.read_text().replace("ExecStart=gpueff", start)
    if share:
        for name, text in man_pages(cli).items():
            yield share / "man/man1" / name, text
        for name, shell in _COMPLETIONS.items():
            yield share / name, shell(cli, {}, "gpueff", "_GPUEFF_COMPLETE").source()


def _mailprog(folder: Path, previous: str | None) -> tuple[Path, str]:
    name = "gpueff-mailprog"
    if (
        not previous
        or not os.path.isabs(previous)
        or not os.access(previous, os.X_OK)
        or previous.endswith(name)
    ):
        raise click.UsageError(
            "--previous must be the full path of the program that gets all other mail; "
            "see MailProg in `scontrol show config`"
        )
    text = (shipped("packaging/mailprog") / name).read_text()
    text = text.replace("\ngpueff=gpueff\n", f"\ngpueff={_executable()}\n")
    return folder / name, text.replace("=/bin/mail\n", f"={shlex.quote(previous)}\n")


def _executable() -> str:
    beside_python = shutil.which("gpueff", path=os.path.dirname(sys.executable))
    found = sys.argv[0] if Path(sys.argv[0]).name == "gpueff" else beside_python
    if found is None:
        raise GpueffError("cannot find the gpueff command; run this through it, not python -m")
    return shlex.quote(os.path.abspath(found))
