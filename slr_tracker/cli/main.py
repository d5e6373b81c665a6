"""The `slr-tracker` command."""

import io
import logging
import os
import sys
from typing import Annotated

import typer

from slr_tracker import __version__
from slr_tracker.cli import files, models, setup, station
from slr_tracker.errors import Refusal

app = typer.Typer(
    help="Find a satellite in camera frames and steer a laser ranging telescope onto it.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(station.demo, station.serve, station.listen, station.bridge),
    *(setup.init, setup.doctor, station.calibrate, setup.keys, setup.bench),
    *(files.replay, files.detect, files.inspect, files.report),
    *(models.simulate, models.train, models.adapt, models.evaluate, models.export),
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"slr-tracker {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print it.")] = False,
) -> None:
    pass


def main() -> None:
    # Before numpy is loaded. Its idle threads would spin beside the real-time loop.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Before OpenCV is loaded: it then refuses a picture by its header, at the limit in sources/picture.py.
    os.environ["OPENCV_IO_MAX_IMAGE_PIXELS"] = "128000000"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.stderr and sys.stderr.isatty():
        (progress := logging.getLogger("slr_tracker.detection.kernel")).setLevel(logging.INFO)
        progress.addHandler(logging.StreamHandler())
        progress.propagate = False
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False))
    except Refusal as refusal:
        _refuse(str(refusal))
    except BrokenPipeError:
        os._exit(0)
    except OSError as error:
        _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except typer.Abort:
        _refuse("a question was not answered; give the answer as an option. See --help.")
    except typer.TyperException as error:
        _refuse(f"{error.format_message()} See --help.")


def _refuse(cause: str) -> None:
    print("slr-tracker:", " ".join(cause.splitlines()), file=sys.stderr)
    sys.exit(2)
