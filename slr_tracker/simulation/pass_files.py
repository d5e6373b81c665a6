"""A simulated pass on disk: FITS frames in a folder, and the truth beside it."""

import csv
from pathlib import Path

import numpy as np
from astropy.io import fits

from slr_tracker.errors import Refusal
from slr_tracker.messages import iso_time, parse_time
from slr_tracker.simulation.optics import FWHM_PER_SIGMA
from slr_tracker.simulation.scene import Renderer
from slr_tracker.simulation.variety import random_pass

_START = "2026-01-01T00:00:00.250"


def write_pass(folder: Path, frames: int, snr: float, shape: tuple[int, int], rate_hz: float, seed: int) -> Path:
    """Returns the path of the truth."""
    truth_path = Path(f"{folder.resolve()}.csv")
    if truth_path.exists() or (folder.exists() and any(folder.iterdir())):
        raise Refusal(f"{folder}: it or {truth_path.name} already holds something; choose a new name")
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    scene = random_pass(rng, shape, snr, 1 / rate_hz, frames)
    renderer = Renderer(scene, rng)
    with truth_path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["frame", "x", "y", "snr", "psf_sigma"])
        for number in range(frames):
            rendering = renderer.render(number / rate_hz)
            start = iso_time(parse_time(_START) + round(number / rate_hz * 1e9)).removesuffix("Z")
            header = fits.Header({"DATE-OBS": start, "EXPTIME": scene.exposure_s, "ORIGIN": "slr-tracker simulate"})
            fits.writeto(folder / f"{number:0{max(4, len(str(frames)))}d}.fits", rendering.pixels, header)
            truth = [f"{value:.3f}" for s in rendering.satellites for value in (s.x, s.y, s.snr)] or ["", "", "0"]
            table.writerow([number, *truth, f"{scene.psf.fwhm_px / FWHM_PER_SIGMA:.2f}"])
    return truth_path
