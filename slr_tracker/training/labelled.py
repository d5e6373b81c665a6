"""Labelled pictures in YOLO layout, or with the annotation files of VisDrone, CARPK or DarkLabel."""

import csv
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from slr_tracker.errors import Refusal
from slr_tracker.files import decode, read_bytes
from slr_tracker.sources.files import file_kind, frame_files, read_pictures

VISDRONE_CLASSES = "pedestrian people bicycle car van truck tricycle awning-tricycle bus motor".split()  # noqa: SIM905
_MOST_CLASSES = 1000
_SLACK_PX = 1.5
"""Labelling tools round, and some count from 1."""
Row = tuple[str, float, float, float, float]
"""Class, left, top, right and bottom in pixels."""
Parser = Callable[[list[str], int, int], Row | None]


class Example(NamedTuple):
    path: Path
    labels: np.ndarray
    """Rows of class, left, top, right and bottom in pixels."""

    def pixels(self) -> np.ndarray:
        return next(read_pictures(self.path, keep_colour=True)).levelled()


class LabelledSet(NamedTuple):
    classes: list[str]
    examples: list[Example]


def load_data_set(folder: Path, split: str) -> LabelledSet:
    """Every label is checked against its picture, so that a bad one is named now and not in mid-run."""
    if not folder.is_dir():
        raise Refusal(f"{folder}: no such folder")
    lines, parse, classes = _layout(folder, split)
    pictures = [(path, list(_rows(path, own_lines, parse))) for path, own_lines in lines.items()]
    names = {row[0] for _, rows in pictures for _, row in rows}
    if not names:
        raise Refusal(f"{folder}: no labels were found for the pictures of {split!r}")
    if not all(name.isdigit() for name in names):
        classes = classes or sorted(names)
    elif not classes:
        classes = [str(n) for n in range(max(map(int, names)) + 1)]
    numbers = {str(n): n for n in range(len(classes))} | {
        name: n for n, name in enumerate(classes) if not name.isdigit()
    }
    for place, (name, *_) in (placed for _, rows in pictures for placed in rows):
        if name not in numbers:
            raise Refusal(f"{place}: class {name} is not one of the {len(classes)} in classes.txt, counted from 0")
    examples = [
        Example(path, np.reshape([(numbers[r[0]], *r[1:]) for _, r in rows], (-1, 5))) for path, rows in pictures
    ]
    return LabelledSet(classes, examples)


Lines = list[tuple[str, list[str]]]
"""Where each line stands, and its fields."""


def _layout(folder: Path, split: str) -> tuple[dict[Path, Lines], Parser, list[str]]:
    named = [line.strip() for line in _text(folder / "classes.txt").splitlines() if line.strip()]

    def beside(pictures: list[Path], labels: Path) -> dict[Path, Lines]:
        return {path: _lines(labels / f"{path.stem}.txt") for path in pictures}

    if (folder / "ImageSets").is_dir():
        stems = set(_text(folder / "ImageSets" / ("test.txt" if split == "val" else f"{split}.txt")).split())
        return (
            beside([p for p in frame_files(folder / "Images") if p.stem in stems], folder / "Annotations"),
            _carpk,
            ["car"],
        )
    for pictures, labels in ((f"images/{split}", f"labels/{split}"), (f"{split}/images", f"{split}/labels")):
        if (folder / pictures).is_dir() and (folder / labels).is_dir():
            return beside(frame_files(folder / pictures), folder / labels), _yolo, named
    for pictures, labels in ((f"images/{split}", f"annotations/{split}"), ("images", "annotations")):
        if (folder / pictures).is_dir() and (folder / labels).is_dir():
            return beside(frame_files(folder / pictures), folder / labels), _visdrone, VISDRONE_CLASSES
    if any(file_kind(path.name) for path in folder.iterdir()):
        frames = frame_files(folder)
        if any(path.with_suffix(".xml").is_file() for path in frames):
            return {path: _voc_lines(path.with_suffix(".xml")) for path in frames}, _voc, named
        if any(path.with_suffix(".txt").is_file() for path in frames):
            return beside(frames, folder), _yolo, named
        exports = [
            path for path in folder.iterdir() if path.suffix.lower() in (".csv", ".txt") and path.stem != "classes"
        ]
        if len(exports) == 1:
            return _darklabel_lines(frames, exports[0]), _darklabel, named
    raise Refusal(
        f"{folder}: has no images/{split} with labels/{split}, and is not laid out as VisDrone, CARPK or DarkLabel"
    )


def _text(path: Path) -> str:
    return decode(read_bytes(path, 256_000_000), str(path)) if path.is_file() else ""


def _lines(path: Path) -> Lines:
    lines = enumerate((line.partition("#")[0].strip() for line in _text(path).splitlines()), 1)
    return [(f"{path}: line {n}", re.split(r"[\s,;]+", line.strip(",;"))) for n, line in lines if line.strip(",; \t")]


def _darklabel_lines(pictures: list[Path], export: Path) -> dict[Path, Lines]:
    """One file for all pictures, which it names or numbers from 0."""
    lines: dict[Path, Lines] = {path: [] for path in pictures}
    known = {key: path for n, path in enumerate(pictures) for key in (str(n), path.name)}
    text = _text(export)
    for number, fields in enumerate(csv.reader(text.splitlines(), delimiter=max(",;\t", key=text.count)), 1):
        fields = [field.strip() for field in fields]
        if any(fields):
            fields = [re.sub(r"\.0*$", "", fields[0]), *fields[1:7], *filter(None, fields[7:])]
            if fields[0] not in known:
                raise Refusal(f"{export}: line {number}: should begin with a picture's name, or its number from 0")
            lines[known[fields[0]]].append((f"{export}: line {number}", fields))
    return lines


def _voc_lines(path: Path) -> Lines:
    try:
        objects = ElementTree.fromstring(_text(path).strip() or "<none/>").iter("object")
    except (ElementTree.ParseError, ValueError) as error:
        raise Refusal(f"{path}: {error}") from None
    keys = ("name", "bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")
    return [
        (f"{path}: object {n}", [found.findtext(key, "").strip() for key in keys]) for n, found in enumerate(objects, 1)
    ]


def _rows(picture: Path, lines: Lines, parse: Parser) -> Iterator[tuple[str, Row]]:
    height, width = next(read_pictures(picture)).pixels.shape
    for place, fields in lines:
        try:
            row = parse(fields, width, height)
        except (ValueError, OverflowError):
            raise Refusal(f"{place}: should be {parse.__doc__}") from None
        if row is None:
            continue
        name, left, top, right, bottom = row
        if not (math.isfinite(left + top + right + bottom) and left < right and top < bottom):
            raise Refusal(f"{place}: the box has no area")
        if min(left, top) < -_SLACK_PX or right > width + _SLACK_PX or bottom > height + _SLACK_PX:
            raise Refusal(
                f"{place}: the box lies outside its picture of {width} x {height} px; it should be {parse.__doc__}"
            )
        yield place, row


def _class_number(value: float) -> str:
    if value != int(value) or not 0 <= value < _MOST_CLASSES:
        raise ValueError
    return str(int(value))


def _yolo(fields: list[str], width: int, height: int) -> Row:
    """a class number, then centre x, centre y, width and height as shares of the picture"""
    kind, x, y, wide, tall = map(float, fields)
    return (
        _class_number(kind),
        (x - wide / 2) * width,
        (y - tall / 2) * height,
        (x + wide / 2) * width,
        (y + tall / 2) * height,
    )


def _visdrone(fields: list[str], width: int, height: int) -> Row | None:
    """left, top, width, height, score, category, truncation and occlusion"""
    left, top, wide, tall, score, category, _, _ = map(float, fields)
    # Category 0 marks ignored regions and 11 "others". The published files hold a few boxes of no height.
    if not score or category in (0, 11) or not wide or not tall:
        return None
    return _class_number(category - 1), left, top, left + wide, top + tall


def _carpk(fields: list[str], width: int, height: int) -> Row:
    """left, top, right, bottom and class"""
    left, top, right, bottom, _ = map(float, fields)
    return "0", left, top, right, bottom


def _voc(fields: list[str], width: int, height: int) -> Row:
    """a name, and a bndbox of xmin, ymin, xmax and ymax"""
    left, top, right, bottom = map(float, fields[1:])
    return fields[0], left, top, right, bottom


def _darklabel(fields: list[str], width: int, height: int) -> Row:
    """frame, class name, id, left, top, width and height"""
    left, top, wide, tall = map(float, fields[3:])
    return fields[1], left, top, left + wide, top + tall
