import click

from slurm_hooks.cli import shared


@click.command("serve")
def command() -> None:
    """Answer job, jobs, seff and report for users who cannot read the database.

    Munge says who is asking. Users see their own jobs, coordinators their accounts', and Slurm's
    operators and admins all. It only reads, and listens on loopback until serve.listen is set.
    """
    import waitress

    from slurm_hooks.server.app import MAX_BYTES, create_app

    config = shared.settings()
    shared.say(f"Listening on {config.serve.listen}.")
    waitress.serve(
        create_app(config),
        listen=config.serve.listen,
        max_request_body_size=4 * MAX_BYTES,
        max_request_header_size=MAX_BYTES,
        channel_timeout=10,
        cleanup_interval=5,
    )
