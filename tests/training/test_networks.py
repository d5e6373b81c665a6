import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.training.checkpoint import Checkpoint
from slr_tracker.training.export import export
from slr_tracker.training.networks.blocks import ConvBlock, fold
from slr_tracker.training.networks.gmf_net import GMConv, GMFNet, PartialConv
from slr_tracker.training.networks.good_blocks import DeformableConv, DetailConv, RepConv
from slr_tracker.training.networks.good_net import GOODNet
from slr_tracker.training.networks.head import Decoded
from slr_tracker.training.recipe import Recipe


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def size(*modules):
    return sum(parameter.numel() for module in modules for parameter in module.parameters())


def unsettled(module):
    """With BatchNorm and offsets as training might leave them."""
    for part in module.modules():
        if isinstance(part, nn.BatchNorm2d):
            for tensor, low, high in (
                (part.weight, 0.7, 1.5),
                (part.running_var, 0.2, 1),
                (part.bias, -0.3, 0.3),
                (part.running_mean, -0.3, 0.3),
            ):
                nn.init.uniform_(tensor, low, high)
        if isinstance(part, DeformableConv):
            nn.init.normal_(part.side.weight, std=0.05)
    return module.eval()


def at_640(build):
    """Giga multiply-adds in convolutions and in all, and the number of anchors."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        anchors = len(build().eval()(torch.empty(1, 3, 640, 640)).anchors_px)
    return (
        counter.get_flop_counts()["Global"][torch.ops.aten.convolution] / 2e9,
        counter.get_total_flops() / 2e9,
        anchors,
    )


@pytest.mark.parametrize(
    ("switches", "parameters", "gmacs"),
    [
        ((0, 0, 0), 3_011_027, 4.04),
        ((1, 0, 0), 3_015_443, 4.31),
        ((0, 1, 0), 2_122_931, 2.94),
        ((0, 0, 1), 3_032_658, 3.78),
        ((0, 1, 1), 2_144_562, 2.67),
        ((1, 1, 0), 2_127_347, 3.20),
        ((1, 1, 1), 2_148_978, 2.94),
    ],
)
def test_the_size_of_each_row_of_the_ablation(switches, parameters, gmacs):
    assert size(GMFNet(3, 1, *switches)) == parameters
    in_convolutions, _, anchors = at_640(lambda: GMFNet(3, 1, *switches))
    assert in_convolutions == pytest.approx(gmacs, rel=0.01) and anchors == (6800 if switches[2] else 8400)


def test_gmf_net_layer_by_layer():
    n = GMFNet(3, 1)
    layers = [*n.to_stride_8, *n.to_stride_16, *n.to_stride_32, n.up_to_16, n.up_to_p3, n.down_from_p3, n.to_p4]
    assert [size(layer) for layer in (*layers, n.down_from_p4, n.to_p5, n.attention, n.head)] == [
        *(1744, 7808, 2976, 18560, 14848, 73984, 58880, 295424, 183296, 164608),
        *(78848, 19840, 36992, 54272, 147712, 216064, 247552, 525570),
    ]
    assert (size(GMFNet(1, 2)), size(GMFNet(3, 1, keep_p4=True))) == (2_149_012, 2_374_899)
    assert at_640(lambda: GMFNet(3, 1))[1] == pytest.approx(3.02, rel=0.01)


@pytest.mark.parametrize(
    ("scale", "training", "folded", "gmacs"),
    [
        ("n", 1_760_932, 918_260, 5.17),
        ("s", 5_633_396, 3_165_524, 15.28),
        ("m", 14_561_652, 7_246_804, 47.25),
        ("l", 25_710_196, 12_159_060, 125.23),
    ],
)
def test_the_size_of_each_good_net(scale, training, folded, gmacs):
    network = GOODNet(scale, 3, 10).eval()
    assert size(network) == training and size(fold(network)) == folded
    assert at_640(lambda: fold(GOODNet(scale, 3, 10).eval()))[1:] == (pytest.approx(gmacs, rel=0.01), 32400)


def test_good_net_layer_by_layer():
    n = GOODNet("n", 3, 10)
    layers = [n.to_stride_2, *n.to_stride_4, *n.to_stride_8, *n.to_stride_16, *n.to_stride_32, n.attention, n.at_16]
    assert [
        size(layer) for layer in (*layers, n.at_8, n.to_p2, n.down_from_p2, n.to_p3, n.down_from_p3, n.to_p5, n.head)
    ] == [
        *(464, 4672, 42976, 26299, 104464, 9856, 218304, 18048, 48048, 41344, 44448),
        *(118624, 30384, 15920, 17051, 32432, 4928, 53936, 928734),
    ]


@pytest.mark.parametrize("build", [GMFNet, GOODNet])
def test_sides_may_differ_but_must_be_multiples_of_32(build):
    assert build().eval()(torch.zeros(1, 1, 32, 96)).anchors_px.amax(0).tolist()[0] > 88
    with pytest.raises(ValueError, match="multiples of 32"):
        build()(torch.zeros(2, 1, 32, 40))


def test_gmconv_sees_a_pinwheel_of_25_pixels():
    block, x = GMConv(1, 16, 1).eval(), torch.randn(1, 1, 15, 15, requires_grad=True)
    nn.init.zeros_(block.gate[2].weight)
    assert {arm(x).shape for arm in block.arms} == {(1, 4, 16, 16)}
    block(x)[0, :, 7, 7].sum().backward()
    assert x.grad.count_nonzero() == x.grad[..., 4:11, 4:11].count_nonzero() == 25


def test_a_partial_convolution_passes_three_quarters_through():
    x = torch.randn(1, 16, 5, 5)
    assert (PartialConv(16)(x) == x).flatten(2).all(2)[0].tolist() == [False] * 4 + [True] * 12


def test_attention_changes_only_the_coarse_level():
    network, x = unsettled(GMFNet()), torch.randn(1, 1, 64, 64)
    before = network(x)
    nn.init.normal_(network.attention.value.weight)
    assert torch.equal(network(x).at_stride(8).class_logits, before.at_stride(8).class_logits)
    assert not torch.equal(network(x).at_stride(32).class_logits, before.at_stride(32).class_logits)


@pytest.mark.parametrize(
    "build", [lambda: ConvBlock(8, 8, 3, 2, depthwise=True), lambda: RepConv(8, 12), lambda: DetailConv(8)]
)
def test_folding_changes_nothing_however_often(build):
    block, x = unsettled(build()), torch.randn(2, 8, 9, 7)
    once = fold(copy.deepcopy(block))
    assert not any(isinstance(part, nn.BatchNorm2d) for part in once.modules())
    assert torch.allclose(once(x), block(x), atol=1e-4) and torch.equal(fold(copy.deepcopy(once))(x), once(x))


def test_each_difference_kernel_sums_to_zero():
    assert all(
        kernel.sum((2, 3)).abs().max() < 1e-6 < kernel.abs().max() for kernel in DetailConv(4).difference_kernels()
    )


@pytest.mark.parametrize(("dx", "dy"), [(0, 0), (1, 0), (0, -2)])
def test_a_deformable_convolution_with_whole_offsets_is_a_plain_one_of_the_shifted_input(dx, dy):
    block, x = DeformableConv(3, 5), torch.randn(1, 3, 16, 22)
    block.side.bias.data[:9], block.side.bias.data[9:18] = dx, dy
    plain = 0.5 * functional.conv2d(
        x.roll((-dy, -dx), (2, 3)), block.main.weight.reshape(5, 3, 3, 3), stride=2, padding=1
    )
    inside = (..., slice(2, -2), slice(2, -2)) if dx or dy else ...
    assert torch.allclose(block(x)[inside], plain[inside], atol=1e-5)


@pytest.mark.parametrize("name", ["gmf-net", "good-net-n"])
def test_onnx_agrees_with_torch_and_holds_no_paths(tmp_path, name):
    recipe, tiles = Recipe(network=name, tile_px=64), torch.randn(3, 1, 64, 64)
    network = unsettled(recipe.build(2))
    export(Checkpoint(recipe, ["point", "trail"], network.state_dict()), tmp_path / "model.onnx")
    apart = np.abs(
        OnnxNetwork(str(tmp_path / "model.onnx"), "cpu")(tiles.numpy())
        - Decoded(network, False)(tiles).detach().numpy()
    )
    assert apart[:, :4].max() < 0.01 and apart[:, 4:].max() < 1e-4
    assert b".py" not in (tmp_path / "model.onnx").read_bytes()[:50000]
