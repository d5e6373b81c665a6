"""The daemon: the real-time loop in one process; the API and housekeeping in this one."""

import logging
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import uvicorn

from slr_tracker.api.app import build_app
from slr_tracker.config.file import load_settings
from slr_tracker.config.settings import ApiSettings
from slr_tracker.errors import Refusal
from slr_tracker.runtime.link import LoopDown
from slr_tracker.runtime.supervisor import Supervisor

log = logging.getLogger(__name__)


@contextmanager
def running_daemon(config_path: Path) -> Iterator[Supervisor]:
    """Entered once the loop is warm and the API is open. SIGTERM leaves it as Ctrl-C does, cleanly."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings, stopping = load_settings(config_path), threading.Event()
    with ExitStack() as resources:
        listener = resources.enter_context(_bind(settings.api))
        supervisor = Supervisor(config_path, settings)
        resources.callback(supervisor.stop)
        # The state file must say "running" before anything can crash.
        supervisor.keep_house()
        config = uvicorn.Config(build_app(supervisor), log_level="warning", lifespan="off", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        listener.listen()
        threads = [
            threading.Thread(target=server.run, args=([listener],), daemon=True),
            threading.Thread(target=_repeat, args=(supervisor.keep_house, 0.1, stopping), daemon=True),
            threading.Thread(target=_repeat, args=(supervisor.keep_prediction, 0.25, stopping), daemon=True),
        ]
        for thread in threads:
            thread.start()
        log.info("corrections on %s, API on %s/api/v1/status", settings.publisher.address, api_url(settings.api))
        try:
            yield supervisor
        finally:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            server.should_exit = True
            stopping.set()
            for thread in threads:
                thread.join(0.3)


def api_url(api: ApiSettings) -> str:
    return f"http://[{api.host}]:{api.port}" if ":" in api.host else f"http://{api.host}:{api.port}"


def _bind(api: ApiSettings) -> socket.socket:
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
