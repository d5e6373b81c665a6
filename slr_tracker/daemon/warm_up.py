"""Run everything once before the first real frame, so that none of them waits for a compiler or a file."""

from dataclasses import replace

import numpy as np

from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.guidance.optics import Scale
from slr_tracker.session.orbit_files import ut1_minus_utc_s
from slr_tracker.session.session import Session
from slr_tracker.simulation.camera import Sensor
from slr_tracker.simulation.closed_loop import ClosedLoop
from slr_tracker.simulation.mount import Drive, SimulatedMount
from slr_tracker.simulation.ranging import Ranging
from slr_tracker.simulation.station import SimulatedStation, plain_scene


def warm_up(network: OnnxNetwork) -> None:
    ut1_minus_utc_s(0)
    # Pixels of 16 bits have kernels of their own.
    for snr, bits, duration_s in ((20, 16, 1.6), (0, 8, 0.4)):
        scene = replace(plain_scene(snr, (96, 96)), sensor=Sensor(bits=bits))
        mount, rng = SimulatedMount(Drive()), np.random.default_rng(0)
        station = SimulatedStation(scene, 48 + 48j, Scale(1, 1j), lambda time_s: 3, mount, rng)
        guidance = {"start_armed": True, "autonomous": True}
        session = Session(
            {"optics": station.optics, "guidance": guidance, "orbits": {"target": "any"}}, network=network
        )
        loop = ClosedLoop(session, station, 0.05)
        loop.ranging = Ranging(station.error_arcsec, rng, late_s=0)
        loop.run(duration_s)
        session.take_checkpoint()
