"""Labelled tiles from a data set, with augmentation."""

from collections.abc import Callable
from functools import lru_cache

import cv2
import numpy as np

from slr_tracker.detection.boxes import iou, shrunk
from slr_tracker.detection.imaging.tiles import network_input, prepare
from slr_tracker.training.labelled import Example
from slr_tracker.training.recipe import Recipe

Tile = tuple[np.ndarray, np.ndarray]
"""Pixels, and rows of class, left, top, right, bottom."""
_TARGET_SHARE, _BLOB_SHARE = 0.55, 0.35
_MISTAKE_SHARE = 0.4
_CACHE_BYTES = 2e9


class PictureTiles:
    def __init__(self, recipe: Recipe, examples: list[Example]) -> None:
        self._recipe, self._examples = recipe, examples
        # By the root of the count, so that crowded pictures neither rule nor count as one.
        weights = np.sqrt([len(example.labels) for example in examples])
        self._chance_with_target = weights / weights.sum() if weights.any() else None
        self._load = lru_cache(int(_CACHE_BYTES / self._read(0)[0].nbytes) + 1)(self._read)
        self._blobs = lru_cache(None)(self._find_blobs)
        self._mistakes = np.empty((0, 4))
        """Rows of picture, x, y and the chance of being chosen."""

    def learn_from_mistakes(self, find: Callable[[np.ndarray], np.ndarray]) -> None:
        """Give a good share of the tiles to the places where an earlier model, `find`, raises false alarms."""
        rows = []
        for index, example in enumerate(self._examples):
            boxes = find(self._load(index)[0])
            false = boxes[iou(boxes[:, 1:5], example.labels[:, 1:]).max(axis=1, initial=0) == 0]
            rows += [(index, *(box[1:3] + box[3:5]) / 2, box[5]) for box in false]
        if rows:
            self._mistakes = np.array(rows)
            self._mistakes[:, 3] /= self._mistakes[:, 3].sum()

    def _read(self, index: int) -> tuple[np.ndarray, float]:
        """The picture as the model will be given it, and by how much that is zoomed."""
        image = prepare(self._examples[index].pixels(), self._recipe.input)
        return shrunk(image, self._recipe.tile_px) if self._recipe.sampling == "whole" else (image, 1.0)

    def tiles(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, list[np.ndarray]]:
        made = []
        for _ in range(count):
            pixels, labels = self._mosaic(rng)
            if rng.random() < self._recipe.mixup:
                (other, more), share = self._mosaic(rng), np.float32(rng.beta(32, 32))
                pixels, labels = share * pixels + (1 - share) * other, np.concatenate([labels, more])
            made.append((pixels, labels))
        return network_input(np.array([pixels for pixels, _ in made]), self._recipe.input), [
            labels for _, labels in made
        ]

    def _mosaic(self, rng: np.random.Generator) -> Tile:
        if rng.random() >= self._recipe.mosaic:
            return self._view(rng)
        side = self._recipe.tile_px
        x, y = rng.integers(side // 4, 3 * side // 4, 2)
        views, kept = [self._view(rng) for _ in range(4)], []
        quarters = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
        for (pixels, labels), (left, top, right, bottom) in zip(views, quarters, strict=True):
            views[0][0][top:bottom, left:right] = pixels[top:bottom, left:right]
            labels = _centred_in(labels, left, top, right, bottom)
            kept.append(np.column_stack([labels[:, 0], labels[:, 1:].clip((left, top) * 2, (right, bottom) * 2)]))
        return views[0][0], np.concatenate(kept)

    def _view(self, rng: np.random.Generator) -> Tile:
        recipe, side = self._recipe, self._recipe.tile_px
        index, centre = self._choose(rng)
        (image, shrink), labels = self._load(index), self._examples[index].labels.astype(float)
        labels[:, 1:] *= shrink
        size = np.array(image.shape[1::-1])
        zoom = 1 + recipe.zoom * rng.uniform(-1, 1)
        if recipe.sampling == "whole":
            # In the corner, as when the model runs.
            centre = np.full(2, side / 2)
        else:
            # Interpolation smooths the noise, so half of the tiles keep their pixels as they are.
            zoom = zoom if rng.random() < 0.5 else 1.0
            centre = np.clip(centre, side / 2 / zoom, np.maximum(size - side / 2 / zoom, side / 2 / zoom))
        corner = np.round(centre * zoom - side / 2 + recipe.shift * side * rng.uniform(-1, 1, 2))
        # OpenCV counts from pixel centres, boxes from pixel edges.
        warp = np.column_stack([zoom * np.eye(2), (zoom - 1) / 2 - corner])
        pixels = self._recolour(rng, cv2.warpAffine(image, warp, (side, side)).astype(np.float32))
        labels[:, 1:] = labels[:, 1:] * zoom - np.tile(corner, 2)
        labels = _centred_in(labels, 0, 0, side, side)
        if rng.random() < recipe.mirror:
            pixels, labels[:, [1, 3]] = pixels[:, ::-1], side - labels[:, [3, 1]]
        for _ in range(rng.integers(4) if recipe.quarter_turns else 0):
            pixels = np.rot90(pixels)
            labels[:, 1:] = np.column_stack([labels[:, 2], side - labels[:, 3], labels[:, 4], side - labels[:, 1]])
        return pixels, labels

    def _choose(self, rng: np.random.Generator) -> tuple[int, np.ndarray]:
        """A picture and the centre of a view of it. Uniform tiles hardly ever show a tiny target."""
        sampling, side, draw = self._recipe.sampling, self._recipe.tile_px, rng.random()
        anywhere_in_tile = side * rng.uniform(-0.42, 0.42, 2)
        if len(self._mistakes) and rng.random() < _MISTAKE_SHARE:
            mistake = self._mistakes[rng.choice(len(self._mistakes), p=self._mistakes[:, 3])]
            return int(mistake[0]), mistake[1:3] + anywhere_in_tile
        if sampling == "targets" and draw < _TARGET_SHARE and self._chance_with_target is not None:
            index = int(rng.choice(len(self._examples), p=self._chance_with_target))
            box = rng.choice(self._examples[index].labels)
            return index, (box[1:3] + box[3:5]) / 2 + anywhere_in_tile
        index = int(rng.integers(len(self._examples)))
        if sampling == "targets" and draw < _TARGET_SHARE + _BLOB_SHARE:
            blobs = self._blobs(index)
            return index, blobs[int(len(blobs) * rng.random() ** 2)] + anywhere_in_tile
        return index, np.array(self._load(index)[0].shape[1::-1]) * rng.random(2)

    def _find_blobs(self, index: int) -> np.ndarray:
        """The hard backgrounds: small bright things, most striking first."""
        grey = self._load(index)[0].astype(np.float32)
        grey = grey.mean(axis=2) if grey.ndim == 3 else grey
        smooth = cv2.GaussianBlur(grey, (0, 0), 1.0)
        contrast = cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, np.ones((9, 9), np.uint8))
        rows, columns = np.nonzero(contrast == cv2.dilate(contrast, np.ones((25, 25), np.uint8)))
        return np.column_stack([columns, rows])[np.argsort(-contrast[rows, columns])[:30]]

    def _recolour(self, rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
        recipe = self._recipe
        if recipe.input == "whitened":
            return pixels
        if pixels.ndim == 3 and (recipe.hue or recipe.saturation):
            hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)
            hsv[..., 0] = (hsv[..., 0] + 360 * recipe.hue * rng.uniform(-1, 1)) % 360
            hsv[..., 1] = np.minimum(hsv[..., 1] * (1 + recipe.saturation * rng.uniform(-1, 1)), 1)
            pixels = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
        return pixels * np.float32(1 + recipe.value * rng.uniform(-1, 1))


def _centred_in(labels: np.ndarray, left: float, top: float, right: float, bottom: float) -> np.ndarray:
    x, y = (labels[:, 1:3] + labels[:, 3:5]).T / 2
    return labels[(left <= x) & (x < right) & (top <= y) & (y < bottom)]
