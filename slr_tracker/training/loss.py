"""The task-aligned assigner and the detection loss, with the changes that tiny boxes need."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from slr_tracker.training.networks.head import BINS, HeadOutput

BOX_GAIN, CLASS_GAIN, DISTRIBUTION_GAIN = 7.5, 0.5, 1.5
POSITIVES_PER_LABEL = 10
_TINY_BOX_PX = 8.0
_EPSILON = 1e-7


class Assignment(NamedTuple):
    positive: Tensor
    """(batch, anchors), boolean"""
    boxes_px: Tensor
    """(batch, anchors, 4); meaningful where `positive`."""
    scores: Tensor
    """(batch, anchors, classes), the soft targets."""


def complete_iou(first: Tensor, second: Tensor) -> Tensor:
    """CIoU of boxes given as left, top, right, bottom in the last axis."""
    low, high, other_low, other_high = first[..., :2], first[..., 2:], second[..., :2], second[..., 2:]
    size, other_size = high - low, other_high - other_low
    shared = (torch.minimum(high, other_high) - torch.maximum(low, other_low)).clamp(min=0).prod(-1)
    iou = shared / (size.prod(-1) + other_size.prod(-1) - shared + _EPSILON)
    diagonal = (torch.maximum(high, other_high) - torch.minimum(low, other_low)).square().sum(-1)
    apart = ((low + high - other_low - other_high) / 2).square().sum(-1)
    slant, other_slant = (torch.atan(s[..., 0] / (s[..., 1] + _EPSILON)) for s in (size, other_size))
    aspect = 4 / math.pi**2 * (slant - other_slant).square()
    return iou - apart / (diagonal + _EPSILON) - (aspect / (1 - iou + aspect + _EPSILON)).detach() * aspect


def similarity(first: Tensor, second: Tensor, tiny: bool) -> Tensor:
    """CIoU. For `tiny` boxes, half of it is the normalised Wasserstein distance, which one pixel does not halve."""
    if not tiny:
        return complete_iou(first, second)
    low, high = (first - second).chunk(2, -1)
    distance_px = (((low + high) / 2).square() + ((high - low) / 2).square()).sum(-1).add(_EPSILON).sqrt()
    return (complete_iou(first, second) + torch.exp(-distance_px / _TINY_BOX_PX)) / 2


@torch.no_grad()
def assign(prediction: HeadOutput, labels: Tensor, tiny: bool = False) -> Assignment:
    """`labels` is (batch, most labels, 5) as class, left, top, right, bottom; class -1 pads."""
    classes, boxes, anchors = labels[..., 0].long(), labels[..., None, 1:], prediction.anchors_px
    (x, y), (left, top, right, bottom) = anchors.T, boxes.unbind(-1)
    candidate = (x > left) & (x < right) & (y > top) & (y < bottom)
    # A box smaller than the stride may hold no anchor, and would then be learnt as background.
    distance = (x - (left + right) / 2).square() + (y - (top + bottom) / 2).square()
    coarse = prediction.strides_px[:, 0] > prediction.strides_px.min()
    candidate.scatter_(2, distance.masked_fill(coarse, math.inf).argmin(2, keepdim=True), True)
    candidate &= classes[..., None] >= 0

    # In a crowded picture, hardly any pairs of label and anchor are candidates.
    tile, label, anchor = candidate.nonzero(as_tuple=True)
    overlap = torch.zeros_like(distance)
    pairs = prediction.boxes_px()[tile, anchor], boxes[tile, label, 0]
    overlap[tile, label, anchor] = similarity(*pairs, tiny).clamp(min=1e-3)
    scores = prediction.class_logits.float().sigmoid().transpose(1, 2)
    own_score = scores.gather(1, classes.clamp(min=0)[..., None].expand_as(overlap))
    alignment = own_score.sqrt() * overlap**6
    best = alignment.masked_fill(~candidate, -1).topk(min(POSITIVES_PER_LABEL, len(anchors)), 2).indices
    kept = torch.zeros_like(candidate).scatter_(2, best, True) & candidate
    owner = overlap.masked_fill(~kept, -1).argmax(1, keepdim=True)
    kept &= torch.zeros_like(kept).scatter_(1, owner, True)

    alignment, overlap = alignment * kept, overlap * kept
    quality = (alignment * overlap.amax(2, True) / alignment.amax(2, True).clamp(min=1e-30)).amax(1)
    owned = labels.gather(1, owner[:, 0, :, None].expand(-1, -1, 5))
    one_hot = functional.one_hot(owned[..., 0].long().clamp(min=0), scores.shape[1])
    return Assignment(kept.any(1), owned[..., 1:], one_hot * quality[..., None])


def detection_loss(prediction: HeadOutput, labels: Tensor, tiny: bool = False) -> Tensor:
    """The box, class and distribution terms, each with its gain."""
    positive, boxes, scores = assign(prediction, labels, tiny)
    total = scores.sum().clamp(min=1)
    class_term = functional.binary_cross_entropy_with_logits(prediction.class_logits.float(), scores, reduction="sum")
    weight = scores.sum(-1)[positive]
    box_term = (weight * (1 - similarity(prediction.boxes_px()[positive], boxes[positive], tiny))).sum()

    anchors = prediction.anchors_px
    sides = torch.cat([anchors - boxes[..., :2], boxes[..., 2:] - anchors], -1) / prediction.strides_px
    sides = sides[positive].clamp(0, BINS - 1.01)
    # Each side is shared between the two bins around it.
    shares = (1 - (sides[..., None] - torch.arange(BINS, device=sides.device)).abs()).clamp(min=0)
    surprise = -(shares * prediction.side_logits[positive].float().log_softmax(-1)).sum(-1).mean(-1)
    terms = BOX_GAIN * box_term, CLASS_GAIN * class_term, DISTRIBUTION_GAIN * (weight * surprise).sum()
    return torch.stack(terms) / total
