"""The daemon: the real-time loop in one process; the API, the records and housekeeping in this one."""

import logging
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from slr_tracker.config.access import api_url, read_token
from slr_tracker.config.file import load_settings
from slr_tracker.config.settings import ApiSettings
from slr_tracker.daemon.link import LoopDown, LoopLink
from slr_tracker.daemon.signals import on_stop
from slr_tracker.daemon.state_file import StateFile
from slr_tracker.daemon.systemd import notify
from slr_tracker.errors import Refusal
from slr_tracker.session.orbit_files import orbit_places

if TYPE_CHECKING:
    from slr_tracker.daemon.api.server import Weather
    from slr_tracker.daemon.service import Service

log = logging.getLogger(__name__)


@contextmanager
def running_daemon(config_path: Path, weather: Weather | None = None) -> Iterator[tuple[Service, threading.Event]]:
    """Entered once the loop is warm and the API is open. Any signal to stop leaves it as Ctrl-C does, cleanly.

    The event is set if the loop is dead for good. `weather` is the demo's, for the console to change.
    """
    on_stop(signal.default_int_handler)
    settings, stopping, dead = load_settings(config_path), threading.Event(), threading.Event()
    token = read_token(settings.api)
    orbit_places(settings)
    with ExitStack() as resources:
        listener = resources.enter_context(bind_api(settings.api))
        state_file = resources.enter_context(closing(StateFile(Path(settings.storage.directory))))
        link = LoopLink(settings, state_file.state)
        resources.callback(link.kill)
        # Imported while the loop warms up on another core.
        from slr_tracker.daemon.api.server import build_server
        from slr_tracker.daemon.service import Service

        service = Service(config_path, settings, link, state_file, resources)
        # The state file must say "running" before anything can crash.
        service.keep_files()
        server = build_server(service, token, weather)
        listener.listen(1024)

        def keep_alive() -> None:
            try:
                service.keep_alive()
            except LoopDown as error:
                log.error("no new loop can be started: %s", error)
                dead.set()
                stopping.set()
            if service.supervisor.silent_s < 1:
                notify("WATCHDOG=1")

        jobs = (service.keep_files, 0.1), (service.keep_up, 0.25), (keep_alive, 0.1)
        threads = [threading.Thread(target=_repeat, args=(*job, stopping), daemon=True) for job in jobs]
        threads.append(threading.Thread(target=server.run, args=([listener],), daemon=True))
        for thread in threads:
            thread.start()
        log.info("corrections on %s, console on %s", settings.publisher.address, api_url(settings.api))
        notify("READY=1")
        try:
            yield service, dead
        finally:
            on_stop(signal.SIG_IGN)
            notify("STOPPING=1")
            server.should_exit = True
            stopping.set()
            for thread in threads[:-1]:
                thread.join(0.05)


def bind_api(api: ApiSettings) -> socket.socket:
    """Before the slow start, so that a port in use is refused at once."""
    listener = socket.socket(socket.AF_INET6 if ":" in api.host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, getattr(socket, "SO_EXCLUSIVEADDRUSE", socket.SO_REUSEADDR), 1)
        listener.bind((api.host, api.port))
    except OSError as error:
        listener.close()
        raise Refusal(f"api.port: cannot listen on {api_url(api)}: {error.strerror}") from None
    return listener


def _repeat(job: Callable[[], None], every_s: float, stopping: threading.Event) -> None:
    while not stopping.wait(every_s):
        try:
            with suppress(LoopDown, Refusal):
                job()
        except Exception:
            log.exception("housekeeping failed, and will be tried again")
