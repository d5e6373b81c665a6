import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from slr_tracker.training.evaluation.metrics import score_boxes

LABELS = np.array([[0, 10, 10, 18, 18], [0, 30, 30, 40, 38.0]])


def test_perfect_boxes_score_one_and_a_duplicate_is_false():
    perfect = np.column_stack([LABELS, [0.9, 0.5]])
    assert score_boxes([perfect], [LABELS]).map50_95 == 1
    doubled = score_boxes([np.vstack([perfect, [*LABELS[0], 0.7]])], [LABELS])
    assert doubled.map50 == pytest.approx((51 + 50 * 2 / 3) / 101) and (doubled.precision, doubled.recall) == (2 / 3, 1)
    assert score_boxes([np.empty((0, 6))], [LABELS]).map50 == 0


def test_scores_agree_with_pycocotools(rng):
    labels, found = [], []
    for _ in range(30):
        corners = rng.uniform(0, 60, (rng.integers(6), 2))
        labels.append(
            np.column_stack([rng.integers(3, size=len(corners)), corners, corners + rng.uniform(8, 20, corners.shape)])
        )
        guesses = np.repeat(labels[-1], rng.integers(3, size=len(corners)), axis=0)
        guesses[:, 1:] += rng.normal(0, 1.2, guesses[:, 1:].shape)
        guesses[rng.random(len(guesses)) < 0.2, 0] = 1
        found.append(np.column_stack([guesses, rng.random(len(guesses))]))

    def records(pictures):
        rows = [(n, row) for n, boxes in enumerate(pictures) for row in boxes]
        shapes = (
            {"image_id": n, "category_id": int(r[0]), "bbox": [*r[1:3], *(r[3:5] - r[1:3])], "score": r[-1]}
            for n, r in rows
        )
        return [shape | {"id": k + 1, "area": 100, "iscrowd": 0} for k, shape in enumerate(shapes)]

    truth = COCO()
    truth.dataset = {"info": {}, "images": [{"id": n} for n in range(30)], "categories": [{"id": n} for n in range(3)]}
    truth.dataset["annotations"] = records(labels)
    truth.createIndex()
    theirs = COCOeval(truth, truth.loadRes(records(found)), "bbox")
    for step in (theirs.evaluate, theirs.accumulate, theirs.summarize):
        step()
    ours = score_boxes(found, labels)
    assert 0.2 < ours.map50 < 0.9 and (ours.map50_95, ours.map50) == pytest.approx(theirs.stats[:2], abs=1e-9)
