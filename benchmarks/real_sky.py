"""Slide real star fields past the camera, with fresh noise and a real dark frame's hot pixels held still."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks.passes import Shot, ours, score
from slr_tracker.cli.bench.table import table
from slr_tracker.detection.imaging.whiten import whiten
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.scene import Truth
from slr_tracker.sources.files import read_pictures

SIZE_PX, FRAMES, SNRS = (192, 144), 60, (8, 5, 4, 3, 2.5, 2, 1.5)
_FRESH_NOISE = 1.5
"""In units of the field's own noise, which slides with it."""


def slide(field: np.ndarray, hot: np.ndarray, step_px: float, snr: float, rng: np.random.Generator) -> Iterator[Shot]:
    """`hot` is in units of the noise. The target's `snr` counts both the field's noise and the fresh."""
    own_noise, psf, room_px = whiten(field).noise_adu, Psf.gaussian(3.5), np.array(field.shape[::-1]) - SIZE_PX
    noise = own_noise * np.hypot(1, _FRESH_NOISE)
    move_px = np.minimum(step_px * FRAMES * np.array([0.9, 0.44]), 0.8 * room_px)
    for number in range(FRAMES):
        pixels = cv2.getRectSubPix(
            field, SIZE_PX, tuple(np.array(field.shape[::-1]) / 2 + move_px * (number / FRAMES - 0.5))
        )
        pixels += (noise * hot + _FRESH_NOISE * own_noise * rng.standard_normal(hot.shape)).astype(np.float32)
        truth = Truth(80 + 0.2 * number, 75 - 0.1 * number, snr, (0, 0)) if snr else None
        if truth:
            psf.draw(pixels, truth.x, truth.y, snr * noise / psf.response())
        yield pixels, truth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dark", type=Path)
    parser.add_argument("fields", type=Path, nargs="+")
    arguments = parser.parse_args()
    dark = whiten(next(read_pictures(arguments.dark)).pixels).image[300 : 300 + SIZE_PX[1], 300 : 300 + SIZE_PX[0]]
    hot, network, rows = np.where(dark > 4, dark, 0), OnnxNetwork(), []
    for path in arguments.fields:
        field, rng = np.nan_to_num(next(read_pictures(path)).pixels.astype(np.float32)), np.random.default_rng(1)
        wrong = sum(score(ours(network), slide(field, hot, step_px, 0, rng)).wrong > 0 for step_px in (0.7, 2, 5, 10))
        faintest = None
        for snr in SNRS:
            result = score(ours(network), slide(field, hot, 5, snr, rng))
            wrong += result.wrong > 0
            if result.held < 0.9:
                break
            faintest = snr
        rows.append((path.name, wrong, faintest))
    print(f"{np.count_nonzero(hot)} hot pixels in {SIZE_PX[0]} x {SIZE_PX[1]}")
    print(table(("Field", "Runs with a wrong lock", "Faintest SNR held"), rows))


if __name__ == "__main__":
    main()
