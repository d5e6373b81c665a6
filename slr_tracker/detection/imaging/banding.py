"""Remove the offset that a sensor's readout adds to each row anew in every frame."""

import numpy as np

_SAMPLE_COLUMNS = 64


def remove_banding(image: np.ndarray) -> None:
    """In place, on a whitened picture. One without banding is left alone, since its row means hold a little signal."""
    sample = image[:, :: max(image.shape[1] // _SAMPLE_COLUMNS, 1)]
    # From row to row the sky and the stars hardly change, and banding does.
    steps = np.sort(np.abs(np.diff(sample.clip(-3, 3).sum(axis=1)))) / sample.shape[1]
    variance = (1.05 * float(steps[len(steps) // 2])) ** 2 - 1 / sample.shape[1]
    if variance < 1.2 / sample.shape[1]:
        return
    seen = image != 0
    sky = (np.abs(image) < 3) & seen
    counts = np.maximum(sky.sum(axis=1, dtype=np.float32), 1)
    image -= seen * ((image * sky).sum(axis=1) / (counts + np.float32(1 / variance)))[:, None]
