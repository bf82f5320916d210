"""Options and output that several commands have."""

import json
import os
from collections.abc import Callable, Iterable
from typing import Any

import click

from slurm_hooks import config
from slurm_hooks.problems import Problems
from slurm_hooks.slurm.values import JOB_ID
from slurm_hooks.words import plain

LEFT_OUT = 3

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
# From a database, the settings, a command's parameters and the viewer, to a view.
Query = Callable[[Any, config.Config, dict[str, Any], Any], Any]

zone_option = click.option(
    "--tz", metavar="ZONE", help="The zone of times without an offset; the local one by default."
)
output_option = click.option(
    "-o", "--output", type=click.Path(dir_okay=False), help="Write to this file."
)


def format_option(*formats: str) -> Decorator:
    return click.option(
        "--format",
        "output_format",
        type=click.Choice(formats, case_sensitive=False),
        help=f"The output format; {formats[0]} by default, or as the file's name ends.",
    )


def chosen_format(output_format: str | None, output: str | None, *formats: str) -> str:
    suffix = (output or "").rpartition(".")[2].lower()
    return output_format or (suffix if suffix in formats else formats[0])


def job_id_argument(command: Callable[..., Any]) -> Callable[..., Any]:
    def checked(context: click.Context, parameter: click.Parameter, text: str) -> str:
        if not context.resilient_parsing and not JOB_ID.fullmatch(text):
            raise click.BadParameter(f"{text!r} is not a job id such as 123, 123_4 or 123+1")
        return text

    return click.argument("job_id", metavar="JOBID", callback=checked)(command)


def settings() -> config.Config:
    given = click.get_current_context().find_root().params
    return config.load(given["config"], given["db"])


def answer(config: config.Config, query: Query, given: dict[str, Any]) -> Any:
    """A query's view: from the database, or from the server for one who cannot read it."""
    from slurm_hooks.store import database

    named_here = click.get_current_context().find_root().params["db"]
    if config.serve.url and not named_here and not os.access(config.database, os.R_OK):
        from slurm_hooks.server import client

        return client.ask(config, click.get_current_context().meta["words"])
    with database.reading(config.database) as db:
        return query(db, config, given, None)


def as_json(view: object) -> str:
    return json.dumps(view, allow_nan=False)


def emit(text: str, output: str | None = None) -> None:
    if output in (None, "-"):
        click.echo(text)
        return
    # Whole or not at all, as a collector or a web server may read the file at any moment.
    is_file = os.path.isfile(str(output)) or not os.path.exists(str(output))
    with click.open_file(str(output), "w", encoding="utf-8", atomic=is_file) as file:
        click.echo(text, file)


def say(message: str) -> None:
    click.echo(plain(message), err=True)


def finish(problems: Problems, summary: str) -> None:
    for message in problems.messages():
        say(message)
    say(summary + (f" Left out: {problems.left_out:,}." if problems.left_out else ""))
    if problems.left_out:
        raise click.exceptions.Exit(LEFT_OUT)


def listed(options: Iterable[str]) -> list[str]:
    """The items of an option that can be repeated, and takes a list with commas."""
    return [item.strip() for option in options for item in option.split(",") if item.strip()]
