import math
import time

import numpy as np
import pytest
from hypothesis import given, strategies

from slr_tracker.config.settings import validate
from slr_tracker.detection import onnx_network
from slr_tracker.detection.beam import find_beam
from slr_tracker.detection.blobs import filter_octaves, find_blobs, matched
from slr_tracker.detection.boxes import Description, find_boxes
from slr_tracker.detection.imaging.tiles import network_input
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.detection.onnx_runtime import FixedBatches, has_nvidia_driver, in_half_precision
from slr_tracker.detection.shipped import shipped_file
from slr_tracker.detection.spot import centroid, centroid_error_px, fit_spot, probe, probe_grid, width_across
from slr_tracker.detection.stack import ShiftAndAddStack
from slr_tracker.errors import Refusal
from slr_tracker.simulation.optics import Psf
from slr_tracker.simulation.sky import Laser, backscatter
from tests.support import network, spot


@given(strategies.floats(20, 60), strategies.floats(20, 30), strategies.floats(2.2, 9))
def test_the_fit_recovers_a_planted_spot(x, y, fwhm_px):
    image = spot((50, 80), x, y, 3000, np.random.default_rng(0), fwhm_px)
    place_px, width_px, _ = fit_spot(image, complex(x + 1, y - 1), 1.6)
    assert width_px == pytest.approx(fwhm_px / 2.355, rel=0.15)
    assert abs(place_px - complex(x, y)) < 0.02


def test_the_fit_errs_by_its_stated_uncertainty(rng):
    fits = np.array([centroid(spot((40, 40), 20.3, 19.6, 12, rng), 0.0, 20 + 20j, 1.6) for _ in range(400)])
    assert fits[:, 1].real.mean() == pytest.approx(12, rel=0.06)
    assert fits[:, 0].std() / math.sqrt(2) == pytest.approx(centroid_error_px(1.6, 12), rel=0.12)


@pytest.mark.parametrize("fwhm_px", [1.6, 3, 6, 12, 25])
def test_a_spot_of_any_width_is_one_blob(rng, fwhm_px):
    blobs = find_blobs(filter_octaves(spot((200, 240), 130.3, 90.6, 60, rng, fwhm_px)), 5.5, 50)
    assert len(blobs) == 1 and abs(blobs["place_px"][0] - (130.3 + 90.6j)) < 0.1 * fwhm_px + 0.2
    assert 0.6 < blobs["width_px"][0] * 2.355 / fwhm_px < 1.6 and blobs["snr"][0] > 40


def test_the_width_of_a_trail_is_measured_across_it(rng):
    image, width_px = spot((80, 80), 40, 40, 200, rng, 3.5, (24, -18)), 3.0
    for _ in range(4):
        width_px = width_across(image, 40 + 40j, 24 - 18j, width_px)
    assert width_px == pytest.approx(3.5 / 2.355, rel=0.1)


def test_the_stack_proposes_a_drifting_spot_that_no_frame_shows_while_the_mount_moves(rng):
    stack = ShiftAndAddStack(1.6)
    for n in range(28):
        mount_px = complex(6.0 * (n > 12), -0.3 * n)
        place_px = complex(60 + 0.5 * n, 40 - 0.2 * n) - mount_px
        proposals = stack.add(
            filter_octaves(spot((100, 140), place_px.real, place_px.imag, 2, rng))[1], 0.1 * n, mount_px
        )
    assert abs(proposals[0].place_px - (60 + 40j + (5 - 2j) * proposals[0].time_s)) < 2.5
    assert abs(proposals[0].velocity_px_s - (5 - 2j)) < 1.6


@pytest.mark.parametrize("model", ["gmf-net", "good-net"])
def test_one_picture_gives_points_and_trails_but_not_defects(rng, model):
    image, psf = spot((150, 210), 50.4, 100.7, 14, rng), Psf.gaussian(3.7)
    psf.draw(image, 150, 40, 30 / psf.response(22), (20, 9))
    image[120, 160], image[30, 30:32] = 300, 60
    image[np.arange(70, 78), np.arange(100, 108)] += 40
    found = sorted(OnnxNetwork(model).detect((500 + 12 * image).astype(np.uint16), 0.4), key=lambda d: d.kind)
    assert [d.kind for d in found] == ["point", "trail"]
    assert math.hypot(found[0].x - 50.4, found[0].y - 100.7) < 0.5
    assert math.hypot(found[1].x - 150, found[1].y - 40) < 2


def test_the_infrared_model_finds_a_small_warm_target(rng):
    pixels = 70 + 0.1 * np.arange(200) + 1.5 * spot((130, 200), 141.3, 47.6, 200, rng)
    best = OnnxNetwork("gmf-net-irstd").detect(pixels.astype(np.uint8), 0.2)[0]
    assert math.hypot(best.x - 141.3, best.y - 47.6) < 1.2


@pytest.mark.parametrize("shrink", [False, True])
@pytest.mark.parametrize("place", [(3, 5), (55, 56), (56, 103), (190, 120)])
def test_a_box_comes_back_once_and_in_its_place_from_any_tile(place, shrink):
    def around_the_light(tiles):
        outputs = np.zeros((len(tiles), 5, 1), np.float32)
        for output, tile in zip(outputs, tiles[:, 0], strict=True):
            rows, columns = np.nonzero(tile > tile.min() + 1)
            if len(rows):
                output[:, 0] = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, len(rows) / 100
        return outputs

    image = np.zeros((128, 256), np.uint8)
    image[place[1] : place[1] + 6, place[0] : place[0] + 6] = 200
    boxes = find_boxes(image, around_the_light, Description(128 if shrink else 64, ["a"], "grey", shrink, 0.3), 0.01)
    assert boxes[:, 1:5] == pytest.approx(np.array([[*place, place[0] + 6, place[1] + 6]]), abs=0.01 + shrink)


@pytest.mark.parametrize("angle_rad", [0.2, 1.57, 2.6, 4.0])
@pytest.mark.parametrize("brightness", [6, 60])
def test_the_beam_gives_its_tip_and_axis(rng, angle_rad, brightness):
    picture = 100 + backscatter(Laser((120, 90), angle_rad, brightness=brightness, fade_px=8), (200, 256), 1.7)
    beam = find_beam((picture + 0.5 * rng.standard_normal(picture.shape)).astype(np.float32), None)
    assert abs(beam.tip_px - (120 + 90j)) < 2
    assert abs(beam.direction + np.exp(1j * angle_rad)) < 0.03


def test_a_sky_without_a_beam_gives_none(rng):
    assert find_beam(spot((200, 256), 100, 100, 500, rng) + np.linspace(0, 30, 256, dtype=np.float32), None) is None


def test_cuda_by_name_is_an_error_where_there_is_none():
    if has_nvidia_driver():
        assert OnnxNetwork(device="cuda").device == "cuda"
    else:
        with pytest.raises(Refusal, match="no CUDA device works"):
            OnnxNetwork(device="cuda")


@pytest.mark.parametrize("width_px", [0.6, 0.8, 1.2, 1.5])
def test_the_matched_filter_has_unit_noise_and_no_answer_to_a_slope(rng, width_px):
    image = rng.standard_normal((500, 500), np.float32) + np.linspace(0, 50, 500, dtype=np.float32)
    inner = matched(image, width_px)[40:-40, 40:-40]
    assert inner.std() == pytest.approx(1, abs=0.06) and abs(inner.mean()) < 0.02


def test_the_gpu_path_gives_the_same_answers_when_run_on_the_cpu(rng):
    content = shipped_file("gmf-net", ".onnx").read_bytes()
    tiles = network_input(np.array([spot((32, 32), 16, 16, snr, rng) for snr in range(300)]))
    half = in_half_precision(content, network()._session, "CPUExecutionProvider")
    for session, tolerance in ((network()._session, 1e-4), (half, 0.02)):
        fixed = FixedBatches(session, "cpu")
        for count in (1, 13, 300):
            assert fixed(tiles[:count])[:, 4:] == pytest.approx(network()(tiles[:count])[:, 4:], abs=tolerance)


def test_auto_takes_the_gpu_only_where_it_is_faster_and_never_for_single_tiles(monkeypatch):
    """A session on the CPU stands in for CUDA."""
    monkeypatch.setattr(
        onnx_network, "cuda_session", lambda content: onnx_network.open_session(content, "CPUExecutionProvider")
    )
    for delay_s, device in ((0, "cuda"), (0.2, "cpu")):
        monkeypatch.setattr(onnx_network, "run_session", lambda *_: time.sleep(0.1))
        monkeypatch.setattr(onnx_network, "FixedBatches", lambda *_, delay_s=delay_s: lambda tiles: time.sleep(delay_s))
        assert (OnnxNetwork("gmf-net-irstd").device, OnnxNetwork("gmf-net").device) == (device, "cpu")


def test_settings_with_the_sweep_of_the_last_release_still_open():
    assert validate({"detector": {"sweep": True, "min_score": 0.3}}).detector.min_score == 0.3


def test_the_grid_of_probes_is_the_probe_at_each_place(rng):
    image = spot((50, 70), 12, 40, 30, rng)
    for place_px, width_px in ((10.3 + 41.6j, 1.4), (66.5 + 2.2j, 5.0)):
        steps = 1.5 * width_px * np.arange(-4, 5)
        each = [[probe(image, 0.2, place_px + complex(x, y), width_px)[0] for x in steps] for y in steps]
        assert probe_grid(image, 0.2, place_px, width_px, 1.5 * width_px, 4) == pytest.approx(np.array(each), abs=1e-3)


def test_a_second_look_maps_every_view_back_to_the_picture():
    def outline(tiles):
        lit = [np.nonzero(tile[0] > 1) for tile in tiles]
        rows = [(x.min(), y.min(), x.max() + 1, y.max() + 1, 0.8) if len(x) else (0,) * 5 for y, x in lit]
        return np.array(rows, float)[:, :, None]

    image = np.zeros((64, 200))
    image[20:23, 9:16] = 200
    found = find_boxes(image, outline, Description(64, ["a"], "grey", False, 0.3, second_look=True), 0.4)
    assert found.tolist() == [pytest.approx([0, 9, 20, 16, 23, 0.8])]
