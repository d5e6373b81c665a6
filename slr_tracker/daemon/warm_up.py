"""Run everything once before the first real frame, so that none of them waits for a compiler."""

import numpy as np

from slr_tracker.config.settings import validate
from slr_tracker.detection.classifier import Network
from slr_tracker.guidance.optics import Scale
from slr_tracker.session import commands
from slr_tracker.session.pipeline import Pipeline
from slr_tracker.simulation.closed_loop import ClosedLoop
from slr_tracker.simulation.mount import Drive, SimulatedMount
from slr_tracker.simulation.station import SimulatedStation, plain_scene


def warm_up(network: Network) -> None:
    scale = Scale(1, 1j)
    pipeline = Pipeline(validate({"optics": {"aim_px": (48, 48), "arcsec_per_px": scale.matrix}}), network, "warm")
    commands.arm_at_start(pipeline)
    scene = plain_scene(snr=20, shape=(96, 96))
    station = SimulatedStation(
        scene, 48 + 48j, scale, lambda time_s: 3, SimulatedMount(Drive()), np.random.default_rng(0)
    )
    ClosedLoop(pipeline, station, 0.05).run(0.7)
    pipeline.offsets.means_arcsec(np.zeros(1), 0.0, pipeline.offsets.model)
    # The deep stacks of a search need more frames than it takes to lock.
    station.renderer.scene, pipeline.tracker = plain_scene(snr=0, shape=(96, 96)), None
    ClosedLoop(pipeline, station, 0.05).run(0.4)
