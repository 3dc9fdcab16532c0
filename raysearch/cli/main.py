"""The `raysearch` command: gathers the subcommands, and turns errors into messages."""

import io
import os
import signal
import sys
import threading
from typing import Annotated

import typer

from raysearch.cli import corpus_commands, doctor_command, model_commands, result_commands, sweep_commands
from raysearch.cli.command import Command
from raysearch.cluster.environment import prepare_environment
from raysearch.errors import RaysearchError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for commands in (sweep_commands, corpus_commands, result_commands, model_commands, doctor_command):
    for command in commands.app.registered_commands:
        command.cls = Command
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"raysearch {version('raysearch')}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Finds the best model for a labelled corpus of short audio clips, with a score that holds on new speakers."""


def _repeat_lost_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that arrives during a finaliser, of which Ray has many, and prints a traceback."""
    if unraisable.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGTERM)).start()
    else:
        sys.__unraisablehook__(unraisable)


def run() -> None:
    sys.unraisablehook = _repeat_lost_interrupt
    if isinstance(sys.stdout, io.TextIOWrapper):  # Labels and file names come out whole in any locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        prepare_environment()
        app(prog_name="raysearch")
    except RaysearchError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error.strerror or error}" + (f": {error.filename}" if error.filename else ""))
