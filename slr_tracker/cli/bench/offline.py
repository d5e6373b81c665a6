"""Reading files, and whole commands."""

import importlib.util
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
from astropy.io import fits

from slr_tracker.cli.bench.table import spread_ms, table, times_of
from slr_tracker.simulation.quick_sky import QuickSky
from slr_tracker.sources.files import read_pictures

_FRAMES = 40


def files(sizes_px: list[int]) -> Iterator[str]:
    rows, names = [], ("a.fits", "a.fits.fz", "a.png", "a.tiff")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in names]
        for side_px in sizes_px:
            pixels = QuickSky(side_px).frame(0, 0j, 0)
            for path, unit in zip(paths, (fits.PrimaryHDU, fits.CompImageHDU), strict=False):
                unit(pixels).writeto(path, overwrite=True)
            for path in paths[2:]:
                cv2.imwrite(str(path), pixels)
            rows.append((side_px, *(spread_ms(_reading(path)) for path in paths)))
    header = "Side, px", "FITS", "Rice FITS", "PNG", "TIFF"
    yield f"Reading a file, ms (median / 99th percentile)\n\n{table(header, rows)}"


def _reading(path: Path) -> list[float]:
    return times_of(lambda: next(read_pictures(path)).levelled(), budget_s=1)


def commands(sizes_px: list[int]) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        rows = [("--help", *_run("--help")), ("simulate", *_run("simulate", f"{folder}/simulated"))]
        for side_px in sizes_px:
            sky, frames = QuickSky(side_px), Path(folder, str(side_px))
            frames.mkdir()
            for n in range(_FRAMES):
                fits.writeto(frames / f"{n}.fits", sky.frame(0.1 * n, side_px * (0.5 + 0.5j), 20))
            rows.append((f"replay, {_FRAMES} frames of {side_px} px", *_run("replay", frames)))
            rows.append((f"detect, one frame of {side_px} px", *_run("detect", frames / "0.fits")))
        if importlib.util.find_spec("torch"):
            rows.append(("train, 50 steps", *_run("train", f"{folder}/run", "--set=steps=50", "--set=validations=1")))
    yield f"Whole commands, start-up included\n\n{table(('Command', 'Seconds', 'Peak MB'), rows)}"


def _run(*arguments: str | Path) -> tuple[float, int]:
    began_s, sizes = time.perf_counter(), [0]
    command = [sys.executable, "-m", "slr_tracker", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes.append(process.memory_info().rss)
        time.sleep(0.005)
    return np.nan if process.returncode else time.perf_counter() - began_s, round(max(sizes) / 1e6)
