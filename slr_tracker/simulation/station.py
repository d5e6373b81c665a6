"""Sky, camera and mount joined up: what the mount does moves the picture."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from slr_tracker.guidance.optics import Scale
from slr_tracker.messages import Json
from slr_tracker.simulation.mount import Disturbance, SimulatedMount
from slr_tracker.simulation.scene import Renderer, Rendering, Satellite, Scene


class SimulatedStation:
    def __init__(
        self,
        scene: Scene,
        aim_px: complex,
        scale: Scale,
        disturbance: Disturbance,
        mount: SimulatedMount,
        rng: np.random.Generator,
    ) -> None:
        """The scene's first satellite is ours. With no error it is at the aim point, wherever the scene puts it."""
        ours = [replace(satellite, start_px=(aim_px.real, aim_px.imag)) for satellite in scene.satellites[:1]]
        self.renderer = Renderer(replace(scene, satellites=(*ours, *scene.satellites[1:])), rng)
        self.aim_px, self.scale, self.disturbance, self.mount = aim_px, scale, disturbance, mount
        self.paddle: Disturbance = lambda time_s: 0j
        self.field_turn_deg: Callable[[float], float] = lambda time_s: 0.0

    @property
    def optics(self) -> Json:
        """Its true settings."""
        return {"aim_px": [self.aim_px.real, self.aim_px.imag], "arcsec_per_px": self.scale.matrix}

    def error_arcsec(self, time_s: float) -> complex:
        return self.disturbance(time_s) - self.mount.position_arcsec(time_s) - self.paddle(time_s)

    def expose(self, start_s: float, clear_share: float = 1.0) -> Rendering:
        exposure_s = self.renderer.scene.exposure_s
        error_arcsec = sum(self.error_arcsec(start_s + exposure_s * (n + 0.5) / 4) for n in range(4)) / 4
        middle_s = start_s + exposure_s / 2
        shift_px = self.scale.turned(self.field_turn_deg(middle_s)).to_px(error_arcsec)
        return self.renderer.render(middle_s, np.array([shift_px.real, shift_px.imag]), clear_share=clear_share)


def plain_scene(snr: float = 15.0, shape: tuple[int, int] = (160, 224), exposure_s: float = 0.04) -> Scene:
    """A dark, clear night with one satellite."""
    return Scene(shape=shape, exposure_s=exposure_s, seeing_px=0.2, satellites=(Satellite((0, 0), snr=snr),))
