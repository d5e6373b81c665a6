"""/metrics, for Prometheus."""

import shutil
from collections.abc import Iterator

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from slr_tracker.daemon.link import LoopDown
from slr_tracker.daemon.service import Service
from slr_tracker.messages import Basis, Mode, Reason, State


def metrics(service: Service) -> APIRouter:
    router, registry = APIRouter(tags=["Watching"]), CollectorRegistry()
    registry.register(_Figures(service))
    ProcessCollector(registry=registry)

    @router.get("/metrics", response_class=Response)
    def read() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"slr_{name}", meaning, float(value))


def _labelled(name: str, meaning: str, label: str, values: dict[str, float | None]) -> Metric:
    family = GaugeMetricFamily(f"slr_{name}", meaning, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], float(value))
    return family


class _Figures(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        service = self._service
        yield CounterMetricFamily("slr_loop_restarts", "Of the real-time loop.", service.supervisor.restarts)
        problems = service.history.problem, service.recorder.problem, service.settings_keeper.problem
        failing = dict(zip(("history", "recording", "settings"), map(bool, problems), strict=True))
        yield _labelled("storage_failing", "1 for what cannot be written.", "what", {**failing})
        free_bytes = shutil.disk_usage(service.settings.storage.directory).free
        yield _gauge("disk_free_bytes", "Where storage.directory is.", free_bytes)
        try:
            status = service.status()
        except LoopDown:
            status = None
        yield _gauge("loop_up", "1 while the real-time loop turns.", status is not None)
        if status is None:
            return
        message, frames = status["message"], status["frames"]
        for name in ("processed", "dropped", "bad"):
            yield CounterMetricFamily(f"slr_frames_{name}", "Since the loop started.", frames[name])
        yield _gauge("frame_rate_hertz", "Of the last frames.", frames["rate_hz"])
        for name, kinds in (("state", State), ("mode", Mode), ("reason", Reason), ("guided_by", Basis)):
            yield _labelled(name, f"1 for the present {name}.", name, {kind: message[name] == kind for kind in kinds})
        yield _gauge("valid", "1 while corrections are valid.", message["valid"])
        yield _gauge("recording", "1 while a recording is written.", bool(status["recording"]["writing"]))
        yield _labelled("offset_arcseconds", "The total offset.", "axis", message["offset_arcsec"] or {})
        yield _labelled("error_pixels", "Target minus aim point.", "axis", message["error_px"] or {})
        if message["target"]:
            yield _gauge("snr", "Of the target in one frame.", message["target"]["snr"])
        if bias := message["time_bias"]:
            yield _gauge("time_bias_seconds", "Of the orbit. Positive if late.", bias["ms"] / 1000)
            yield _gauge("time_bias_sigma_seconds", "Its standard deviation.", bias["sigma_ms"] / 1000)
        for since, times_ms in status["latency_ms"].items():
            seconds = {f"{int(name[1:]) / 100:g}": ms and ms / 1000 for name, ms in times_ms.items()}
            yield _labelled(f"latency_{since}_seconds", "Over the last 1,000 frames.", "quantile", seconds)
