"""What one picture can tell: the tracker's blobs, each shown to the network."""

import numpy as np

from slr_tracker.detection.blobs import filter_octaves, find_blobs
from slr_tracker.detection.classifier import Network, classify, spot_tile
from slr_tracker.detection.imaging.tiles import prepare
from slr_tracker.detection.spot import fit_spot
from slr_tracker.messages import Detection

_LEAST_SNR = 4.0
_BATCH = 64


def detect(pixels: np.ndarray, network: Network, min_score: float) -> list[Detection]:
    """Points and trails, surest first."""
    image, found = prepare(pixels, "whitened"), []
    blobs = find_blobs(filter_octaves(image), _LEAST_SNR, most=100 + image.size // 200).tolist()
    for first in range(0, len(blobs), _BATCH):
        _, places_px, snrs, widths_px, trails_px, _ = zip(*blobs[first : first + _BATCH], strict=True)
        tiles = [spot_tile(image, *spot, network.tile_px) for spot in zip(places_px, widths_px, strict=True)]
        for n, seen in enumerate(classify(network, tiles, widths_px)):
            place_px = places_px[n]
            if max(seen.point, seen.trail) < min_score:
                continue
            if seen.is_point:
                # A fit to the pixels places a point better than its box does.
                fitted_px = fit_spot(image, place_px, widths_px[n])[0]
                place_px = fitted_px if abs(fitted_px - place_px) < max(widths_px[n], 2) else place_px
                # The end of a trail that pokes into the frame looks like a point.
                if not (1 < place_px.real < image.shape[1] - 2 and 1 < place_px.imag < image.shape[0] - 2):
                    continue
            else:
                # The network sees only as much of a trail as fits in a tile.
                box, trail = seen.box_px, trails_px[n]
                seen = seen._replace(box_px=complex(max(box.real, abs(trail.real)), max(box.imag, abs(trail.imag))))
            found.append(seen.as_detection(place_px, snrs[n]))
    return sorted(found, key=lambda detection: -detection.score)
