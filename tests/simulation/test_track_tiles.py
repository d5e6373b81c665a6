"""Training tiles that stand for the tracker's: satellites are labelled, and their lookalikes are not."""

import numpy as np
import pytest

from slr_tracker.training.simulated_tiles import POINT, track_tiles


@pytest.fixture(scope="module")
def tiles():
    rng = np.random.default_rng(1)
    return [tile for _ in range(150) for tile in track_tiles(rng, 32)]


def has_point_in_middle(tile):
    return any(kind == POINT and np.hypot(x0 + x1 - 33, y0 + y1 - 33) < 6 for kind, x0, y0, x1, y1 in tile.labels)


def test_only_satellites_are_labelled(tiles):
    def labelled_share(*kinds):
        return np.mean([has_point_in_middle(tile) for tile in tiles if tile.kind in kinds and tile.snr > 8])

    assert labelled_share("satellite") > 0.9
    assert labelled_share("text dot", "glyph", "hot cluster", "beam body") < 0.05


def test_every_lookalike_turns_up(tiles):
    kinds = {
        "beam tip",
        "beam body",
        "text dot",
        "glyph",
        "word",
        "hot cluster",
        "column",
        "field stop",
        "glow",
        "cloud",
    }
    assert kinds <= {tile.kind for tile in tiles}


def test_shrinking_keeps_the_noise_near_one(tiles):
    noises = [
        1.48 * np.median(np.abs(t.tile - np.median(t.tile))) for t in tiles if t.kind == "satellite" and t.snr < 20
    ]
    assert np.median(noises) == pytest.approx(1, abs=0.2)
