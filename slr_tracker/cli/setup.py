"""Commands that set a station up."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from slr_tracker.cli.files import AsJson
from slr_tracker.cli.station import Config
from slr_tracker.config.plugins import OWN_KINDS
from slr_tracker.errors import Refusal


def init(
    file: Annotated[Path, typer.Argument(help="The file to write.")] = Path("station.toml"),
    camera: Annotated[str, typer.Option(help=", ".join(OWN_KINDS))] = "zmq",
    at: Annotated[str | None, typer.Option(help="Where it is: an address, a folder, a server or a stream.")] = None,
    mount: Annotated[str, typer.Option(help="pwi4, indi, or own for your own software.")] = "own",
    mount_at: Annotated[str | None, typer.Option(help="Its server, if not on this computer.")] = None,
    site: Annotated[
        str | None, typer.Option(help="LATITUDE,LONGITUDE,HEIGHT in degrees north, degrees east and metres.")
    ] = None,
    point_ahead: Annotated[bool, typer.Option(help="Off if the transmit optics lead the beam already.")] = True,
) -> None:
    """Write a first configuration, with comments, for a camera and a mount."""
    from slr_tracker.config.first import first_configuration
    from slr_tracker.config.plugins import check_kind

    check_kind(camera, "--camera")
    if point_ahead and site is None and sys.stdin and sys.stdin.isatty():
        print("The beam must lead the satellite by up to 10 arcseconds. To work that out, the daemon needs the site.")
        site = typer.prompt("Latitude, longitude (east) and height in metres; or 'off' if your optics lead the beam")
        site, point_ahead = (None, False) if site.strip().lower() == "off" else (site, True)
    text = first_configuration(camera, at, mount, mount_at, site, point_ahead)
    try:
        # The address of a stream may hold a password.
        file.touch(0o600 if at and "://" in at else 0o666, exist_ok=False)
    except FileExistsError:
        raise Refusal(f"{file}: exists already; name another file") from None
    file.write_text(text, encoding="utf-8", errors="surrogateescape")
    if point_ahead and site is None:
        print("The beam will not lead the satellite until you fill in [site]. Or set guidance.point_ahead = false.")
    print(f"Wrote {file}. Next: slr-tracker doctor --config {file}")


def doctor(
    config: Config,
    seconds: Annotated[float, typer.Option(min=0.1, max=3600, help="How long to wait for frames.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Check the camera, the clock, the model, the ports, the disk and the calibration. Moves nothing."""
    import logging

    from slr_tracker.cli.doctor.station import examine
    from slr_tracker.config.file import load_settings

    logging.disable()
    failed = False
    for finding in examine(config, load_settings(config), seconds):
        failed |= finding.verdict == "fail"
        cure = f"\n{'':19}-> {finding.cure}" if finding.cure else ""
        line = f"{finding.verdict.upper():5} {finding.check:12} {finding.found}{cure}"
        print(json.dumps(finding._asdict()) if as_json else line, flush=True)
    sys.exit(int(failed))


def keys(
    folder: Annotated[Path, typer.Argument(help="Where to keep them.")] = Path("keys"),
    client: Annotated[list[str] | None, typer.Option(help="A name for each subscriber. Otherwise, mount.")] = None,
) -> None:
    """Make a token for the API and CURVE keys for ZeroMQ. Those that exist are kept."""
    import tomlkit

    from slr_tracker.config.access import make_keys

    make_keys(folder, client or ["mount"])
    home = folder.absolute()
    curve = {"secret_key": str(home / "daemon.key_secret"), "allowed_keys": str(home / "allowed")}
    print("# For the daemon's settings. Give each subscriber daemon.key and its own .key_secret.")
    print(tomlkit.dumps({"api": {"token_file": str(home / "token")}, "curve": curve}), end="")


def bench(
    part: Annotated[
        list[str] | None, typer.Option(help="stages, peers, files, commands or daemon. Otherwise, all.")
    ] = None,
    size: Annotated[
        list[int] | None, typer.Option(min=128, max=4096, help="Otherwise 256, 640, 2048 and 4096.")
    ] = None,
    seconds: Annotated[float, typer.Option(min=1, help="Of each run of the daemon.")] = 6,
) -> None:
    """Time everything beside its peers, and say which frame rate this computer sustains. Takes some minutes."""
    from slr_tracker.cli.bench.parts import run_parts

    for text in run_parts(part or [], size or [256, 640, 2048, 4096], seconds):
        print(text, end="\n\n", flush=True)
