import itertools

import numpy as np
import pytest
import torch

from slr_tracker.training.loss import assign, complete_iou, detection_loss
from slr_tracker.training.networks.gmf_net import GMFNet
from slr_tracker.training.networks.head import BINS, HeadOutput


@pytest.fixture
def network():
    torch.manual_seed(0)
    return GMFNet()


@pytest.mark.parametrize("side", [3, 5, 8, 12])
def test_every_tiny_box_gets_a_positive(network, side):
    centres = torch.tensor(list(itertools.product(np.arange(8, 16, 0.25), repeat=2)), dtype=torch.float32)
    labels = torch.cat([torch.zeros(len(centres), 1), centres - side / 2, centres + side / 2], 1)[:, None]
    one = network.eval()(torch.randn(1, 1, 32, 32))
    prediction = one._replace(
        side_logits=one.side_logits.expand(len(labels), -1, -1, -1),
        class_logits=one.class_logits.expand(len(labels), -1, -1),
    )
    assert (assign(prediction, labels).scores.sum((1, 2)) > 0).all()


@pytest.mark.parametrize("tiny", [False, True])
def test_a_fresh_network_gets_a_box_gradient_from_an_8_px_label(network, tiny):
    detection_loss(network(torch.randn(2, 1, 32, 32)), torch.tensor([[[0.0, 9, 9, 17, 17]]] * 2), tiny)[0].backward()
    assert network.head.sides[0][-1].bias.grad.abs().max() > 0.01


def test_empty_pictures_give_only_a_finite_class_term(network):
    terms = detection_loss(network(torch.randn(2, 1, 32, 32)), torch.full((2, 1, 5), -1.0))
    terms.sum().backward()
    assert terms[0] == terms[2] == 0 < terms[1] and all(p.grad.isfinite().all() for p in network.parameters())


def test_complete_iou():
    box = torch.tensor([0.0, 0, 8, 8])
    assert complete_iou(box, box) == pytest.approx(1)
    assert complete_iou(box, box + torch.tensor([1, 0, 1, 0])) == pytest.approx(56 / 72 - 1 / 145)


def test_the_bins_that_the_loss_asks_for_decode_to_the_box():
    logits, label = torch.zeros(1, 1, 4, BINS, requires_grad=True), torch.tensor([[[0.0, 3.3, 11.0, 41.7, 22.4]]])
    prediction = HeadOutput(logits, torch.zeros(1, 1, 1), torch.tensor([[20.0, 20]]), torch.tensor([[8.0]]))
    optimiser = torch.optim.Adam([logits], 0.3, betas=(0.8, 0.9))
    for _ in range(150):
        optimiser.zero_grad()
        detection_loss(prediction, label)[2].backward()
        optimiser.step()
        optimiser.param_groups[0]["lr"] *= 0.98
    assert torch.allclose(prediction.boxes_px(), label[..., 1:], atol=0.1)
