import hashlib
import json
import os
import pickle
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from astropy.io import fits

from slr_tracker.detection.boxes import decode, merge
from slr_tracker.detection.imaging.tiles import network_input
from slr_tracker.detection.onnx_network import OnnxNetwork
from slr_tracker.errors import Refusal
from slr_tracker.simulation.optics import Psf
from slr_tracker.training.adapt import adapt
from slr_tracker.training.backgrounds import Backgrounds
from slr_tracker.training.checkpoint import load_checkpoint
from slr_tracker.training.dataset import Dataset, score_tiles, validation_tiles
from slr_tracker.training.labelled import load_data_set
from slr_tracker.training.networks.head import Decoded
from slr_tracker.training.picture_tiles import PictureTiles
from slr_tracker.training.recipe import Recipe, load_recipe
from slr_tracker.training.train import train
from tests.running import cli, running
from tests.support import spot

MODELS = Path(__file__).parents[2] / "models"
TRAIN = ["-m", "slr_tracker.training.train"]


@pytest.fixture
def data(tmp_path, rng):
    """Pictures of 96 x 64 px with one spot each."""
    for split, count in (("train", 10), ("val", 2)):
        for kind in ("images", "labels"):
            (tmp_path / "data" / kind / split).mkdir(parents=True)
        for n in range(count):
            x, y, image = rng.uniform(25, 70), rng.uniform(20, 44), np.zeros((64, 96), np.float32)
            Psf.gaussian(4).draw(image, x, y, 4000)
            cv2.imwrite(str(tmp_path / f"data/images/{split}/{n}.png"), np.dstack([image.round().astype("u1")] * 3))
            (tmp_path / f"data/labels/{split}/{n}.txt").write_text(
                f"0 {(x + 0.5) / 96} {(y + 0.5) / 64} {8 / 96} {8 / 64}"
            )
    return tmp_path / "data"


@pytest.mark.parametrize("network", ["gmf-net", "good-net-n"])
def test_sixteen_tiles_are_learnt_by_heart(tmp_path, rng, network):
    centres = rng.uniform(6, 26, (16, 2))
    pictures = network_input(np.array([spot((32, 32), x - 0.5, y - 0.5, 20, rng) for x, y in centres]))
    tiles = pictures, [np.array([[0, *(centre - 6), *(centre + 6)]]) for centre in centres]
    dataset = Dataset(
        ["point"],
        [(1.0, lambda _, n: (np.tile(pictures, (n // 16, 1, 1, 1)), tiles[1] * (n // 16)))],
        partial(score_tiles, tiles),
    )
    learnt = load_checkpoint(
        train(Recipe(network, steps=200, batch=16, learning_rate=6e-3, validations=1), tmp_path, dataset=dataset)
    )
    assert sys.float_info.min / 2 > 0, "training has left the caller's arithmetic changed"
    outputs = Decoded(learnt.network(), False)(torch.from_numpy(pictures)).detach().numpy()
    boxes = np.array([merge(decode(output, 0.01), 0.5)[0] for output in outputs])
    assert score_tiles(tiles, lambda _: outputs).map50 >= 0.95
    assert np.median(np.hypot(*((boxes[:, 1:3] + boxes[:, 3:5]) / 2 - centres).T)) < 1


@pytest.mark.parametrize("recipe", ["irstd", "gmf-net-paper", "good-net-paper"])
def test_after_any_augmentation_the_spot_is_at_its_label(data, rng, recipe):
    chosen = load_recipe(recipe, ["tile_px=96", "mixup=0"])
    tiles, labels = PictureTiles(chosen, load_data_set(data, "train").examples).tiles(rng, 60)
    misses_px = []
    for tile, rows in zip(tiles[:, 0], labels, strict=True):
        # A box that is no longer square was cut by a seam of the mosaic.
        for _, left, top, right, bottom in rows[np.isclose(rows[:, 3] - rows[:, 1], rows[:, 4] - rows[:, 2])]:
            light = (tile - tile.min())[max(int(top), 0) : int(bottom) + 1, max(int(left), 0) : int(right) + 1] ** 2
            y, x = (np.average(np.arange(len(sums)), weights=sums) + 0.5 for sums in (light.sum(1), light.sum(0)))
            misses_px.append(
                np.hypot(max(int(left), 0) + x - (left + right) / 2, max(int(top), 0) + y - (top + bottom) / 2)
            )
    assert len(misses_px) > 30 and np.median(misses_px) < 0.05 and max(misses_px) < 0.7


def test_simulated_labels_sit_on_their_spots():
    tiles, labels = validation_tiles(32, 1500)
    offsets = []
    for tile, rows in zip(tiles[:, 0], labels, strict=True):
        if len(rows) == 1 and rows[0, 0] == 0 and tile.max() > 3 and abs(rows[0, 1] + rows[0, 3] - 32) < 10:
            y, x = np.nonzero(tile > tile.max() - 0.7)
            offsets.append((x.mean() + 0.5, y.mean() + 0.5) - (rows[0, 1:3] + rows[0, 3:5]) / 2)
    assert len(offsets) > 15 and np.abs(np.median(offsets, axis=0)).max() < 0.15


def test_a_killed_run_goes_on_to_the_same_weights(tmp_path, data):
    recipe = ["irstd", f"data={data}", "steps=24", "batch=4", "tile_px=32", "validations=4"]
    subprocess.run([sys.executable, *TRAIN, tmp_path / "whole", *recipe], check=True)
    with running(sys.executable, *TRAIN, tmp_path / "killed", *recipe) as run:
        while not (tmp_path / "killed/last.pt").exists() and run.poll() is None:
            time.sleep(0.005)
    assert load_checkpoint(tmp_path / "killed/last.pt").progress["rows"][-1]["step"] < 24
    subprocess.run([sys.executable, *TRAIN, tmp_path / "killed", *recipe], check=True)
    whole, resumed = (load_checkpoint(tmp_path / name / "last.pt").weights for name in ("whole", "killed"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    with pytest.raises(Refusal, match="another recipe"):
        train(load_recipe("irstd", [*recipe[1:], "seed=2"]), tmp_path / "killed")


def test_two_processes_train_one_network(tmp_path, data):
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    recipe = ["gmf-net-paper", f"data={data}", "epochs=2", "batch=2", "tile_px=64", "validations=2", "precision=mixed"]
    subprocess.run(
        [sys.executable, *launch, *TRAIN, tmp_path, *recipe], check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    rows = load_checkpoint(tmp_path / "last.pt").progress["rows"]
    # Nine pictures, four at a time.
    assert [row["step"] for row in rows] == [3, 6] and np.isfinite(list(rows[-1].values())).all()


def test_training_on_the_simulator_needs_none_of_the_services_libraries():
    script = "import sys, slr_tracker.training.train, slr_tracker.training.export; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "pydantic", "astropy", "zmq", "typer", "matplotlib"} & set(loaded)


def test_train_export_evaluate_and_detect_on_a_data_set_mixed_with_the_simulator(tmp_path, data):
    changes = [
        part for change in ("steps=3", "batch=8", "simulated=0.5", "validations=1") for part in ("--set", change)
    ]
    best = cli("train", tmp_path / "run", "--data", data, "--start-from", "gmf-net", *changes).stdout.strip()
    cli("export", best, tmp_path / "mine.onnx")
    options = "--model", tmp_path / "mine.onnx", "--pictures", tmp_path / "pictures", "--checkpoint", best
    figures = json.loads(cli("evaluate", "--frames", 4, "--json", *options).stdout)
    assert figures["recall_by_snr"]["20-inf"] > 0.6 and figures["centroid_error_px"] < 0.6
    cli("detect", data / "images/val/0.png", "--save", tmp_path / "pictures")
    drawn = [*(tmp_path / "pictures").iterdir(), tmp_path / "run/curves.png"]
    assert len(drawn) == 7 and all(cv2.imread(str(path)).std() > 5 for path in drawn)


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "sprung",)

    (tmp_path / "trap.pt").write_bytes(pickle.dumps(Trap(), 2))
    with pytest.raises(Refusal, match="not a checkpoint"):
        load_checkpoint(tmp_path / "trap.pt")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("step=3", "no such key"),
        ("batch=many", "batch: should be"),
        ("mosaic=2", "from 0 to 1"),
        ("tile_px=50", "multiple of 32"),
    ],
)
def test_a_bad_recipe_names_the_key(change, named):
    with pytest.raises(Refusal, match=named):
        load_recipe("station", [change])


def test_steps_replace_a_recipes_epochs():
    recipe = load_recipe("good-net-paper", ["steps=2"])
    assert (recipe.steps, recipe.epochs, load_recipe("good-net-paper").epochs) == (2, 0, 200)


def test_real_sources_are_cut_out_of_the_backgrounds(rng):
    tiles, labels = Backgrounds([1000 + 10 * spot((96, 96), 48, 48, 80, rng)], 32).tiles(rng, 300)
    assert max(tile.max() for tile, rows in zip(tiles, labels, strict=True) if not len(rows)) < np.arcsinh(3)


def test_adapting_never_replaces_a_model_with_one_that_is_no_better(tmp_path, rng):
    for n in range(5):
        fits.writeto(tmp_path / f"{n}.fits", rng.normal(500, 10, (96, 96)).astype("u2"))
    existing = tmp_path / "station.onnx"
    existing.write_bytes((MODELS / "gmf-net.onnx").read_bytes())
    worse = load_checkpoint(MODELS / "gmf-net.pt")
    worse.weights["head.classes.0.2.weight"] *= -1
    worse.save(tmp_path / "worse.pt")
    outcome = adapt(tmp_path, existing, tmp_path / "worse.pt", steps=2, seed=1)
    assert outcome.scores["already there"][0] > 0.7 > outcome.scores["new"][0] and not outcome.written
    assert existing.read_bytes() == (MODELS / "gmf-net.onnx").read_bytes()


def test_shipped_files_match_their_cards_and_each_other():
    files = [path for path in MODELS.iterdir() if path.suffix != ".md"]
    assert sum(path.stat().st_size for path in files) < 30e6
    for path in files:
        assert hashlib.sha256(path.read_bytes()).hexdigest() in path.with_suffix(".md").read_text(encoding="utf-8")
    tiles = validation_tiles(32, 50)[0]
    for name in ("gmf-net", "good-net"):
        from_weights = Decoded(load_checkpoint(MODELS / f"{name}.pt").network(), True)(torch.from_numpy(tiles)).detach()
        assert np.abs(from_weights.numpy() - OnnxNetwork(name, "cpu")(tiles))[:, 4:].max() < 0.02
