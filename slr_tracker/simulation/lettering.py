"""Text that a time inserter or a capture program burns into the picture."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

_DOT_ROWS = 7


@dataclass(frozen=True)
class Font:
    height_px: int = 14
    hershey: int | None = None
    """One of OpenCV's fonts, 0 to 7. Without one, glyphs are made up from `seed`, seven square dots high."""
    seed: int = 0
    softness: float = 0.0
    """The share of each pixel that an analogue link smears into each neighbour, up to 1/3."""


@dataclass(frozen=True)
class Caption:
    text: str
    """`{clock}` in it stands for the running time."""
    corner_px: tuple[int, int]
    font: Font = Font()
    level: float = 1.0
    """The ink, as a share of the way from the picture's median to its largest possible count."""
    boxed: bool = False

    def ink(self, time_s: float) -> np.ndarray:
        """How much of each pixel is covered, from the corner on."""
        minutes, milliseconds = divmod(round(1000 * time_s) + 7919 * self.font.seed, 60_000)
        clock = f"{minutes // 60 % 24:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
        ink = np.pad(np.hstack([_glyph(self.font, letter) for letter in self.text.format(clock=clock)]), 2)
        for _ in range(2):
            ink = ink.T
            ink[1:-1] += self.font.softness * (ink[2:] + ink[:-2] - 2 * ink[1:-1])
        return ink

    def burn(self, counts: np.ndarray, time_s: float, sky_adu: float, full_adu: float) -> None:
        ink, (left, top) = self.ink(time_s), self.corner_px
        under = counts[top : top + ink.shape[0], left : left + ink.shape[1]]
        under *= not self.boxed
        under += ink[: under.shape[0], : under.shape[1]] * (sky_adu + self.level * (full_adu - sky_adu) - under)


@lru_cache(maxsize=1024)
def _glyph(font: Font, letter: str) -> np.ndarray:
    if font.hershey is None:
        dot_px = max(round(font.height_px / _DOT_ROWS), 1)
        return _dots(font.seed, letter).repeat(dot_px, axis=0).repeat(dot_px, axis=1)
    # Imported late: the simulator otherwise does without OpenCV.
    import cv2

    stroke_px = 1 + font.seed % (1 + font.height_px // 10)
    scale = cv2.getFontScaleFromHeight(font.hershey, font.height_px, stroke_px)
    (width_px, _), _ = cv2.getTextSize(letter, font.hershey, scale, stroke_px)
    glyph = np.zeros((font.height_px * 4 // 3 + 2, width_px + 1), np.uint8)
    cv2.putText(glyph, letter, (0, font.height_px), font.hershey, scale, (255,), stroke_px, cv2.LINE_AA)
    return glyph / np.float32(255)


def _dots(seed: int, letter: str) -> np.ndarray:
    """Not legible, but with the bars, corners and gaps that letters have."""
    style, rng = np.random.default_rng(seed), np.random.default_rng([seed, ord(letter)])
    columns, stop, gap = (int(count) for count in style.integers((3, 1, 1), (7, 3, 3)))
    fixed_pitch, rounded, scattered = style.random(3) < (0.6, 0.5, 0.25)
    dots = np.zeros((_DOT_ROWS, (stop + 1 if letter in ":." and not fixed_pitch else columns) + gap), np.float32)
    middle = (dots.shape[1] - gap - stop + 1) // 2
    if letter in ":.":
        for row in (1, 6 - stop) if letter == ":" else (_DOT_ROWS - stop,):
            dots[row : row + stop, middle : middle + stop] = 1
    elif letter != " " and scattered:
        dots[:, :columns] = rng.random((_DOT_ROWS, columns)) < 0.5
    elif letter != " ":
        bars: list[tuple[slice | int, slice | int]] = [(row, slice(columns)) for row in (0, 3, 6)]
        bars += [(half, column) for half in (slice(4), slice(3, 7)) for column in (0, columns - 1)]
        for bar in rng.permutation(len(bars))[: rng.integers(2, 8)]:
            dots[bars[bar]] = 1
        dots[::6, : columns : columns - 1] *= not rounded
    return dots
