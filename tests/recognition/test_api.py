"""The Python API, through its public names alone."""

import json
import tomllib

import numpy as np
import onnxruntime
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import depthgen
import recognition
from depthgen import DepthgenError, Preparation
from tests.support.commands import contents
from tests.support.pages import ROOT

TINY = """
preset = "quick"
Epochs = 2
batch-size = 32
backbone = {kind = "led3d", size = 16, width = 0.1}
"""


def weights(run):
    return list(recognition.load_recogniser(run).state_dict().values())


def test_a_run_keeps_a_config_that_repeats_it_and_validating_changes_nothing(
    run, ask, paired, tmp_path
):
    (tmp_path / "c.toml").write_text(TINY)
    first = recognition.pretrain(
        paired[0], tmp_path / "a", config=tmp_path / "c.toml", sensor="mix", seed=3
    )
    kept = tomllib.loads((first.out / "config.toml").read_text())
    assert (kept["sensor"], kept["learning_rate"], kept["epochs"], first.steps) == (
        "mix",
        0.008,
        2,
        18,
    )
    command = (
        "pretrain",
        paired[0],
        "--config",
        first.out / "config.toml",
        "--validate",
        paired[1],
    )
    said = run(*command, "--out", tmp_path / "b").stderr
    assert "Preset: quick. Device: the CPU" in said
    assert all(map(torch.equal, weights(first), weights(tmp_path / "b")))
    logged = EventAccumulator(str(tmp_path / "b")).Reload().Scalars("validation/rank1")
    assert len(logged) == said.count("validation rank-1") == 10
    assert logged[-1].value == pytest.approx(
        recognition.evaluate(first, paired[1], sensor="mix", seed=3).rank1
    )
    assert ask("info", first.out)["config"]["seed"] == 3
    assert "24 rendered people" in run("info", first.out).stdout


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("pretrain TRAIN --input=rgb --scaling=led3d", "--scaling has no effect"),
        ("pretrain TRAIN --every=3", "--every has no effect"),
        ("pretrain TRAIN --model=TOY", "already rendered"),
        ("finetune DEPTH INDEX --sensor=mix", "--sensor has no effect"),
        ("fuse train TRAIN --scheme=score --frozen", "needs a trained one"),
        ("fuse train TRAIN --scheme=score --frozen --rgb-model=RGB", "needs a trained one"),
        ("fuse train TRAIN BOTH --scheme=score --frozen --epochs=3", "--epochs has no effect"),
        ("fuse train TRAIN BOTH --rgb-weight=0.9", "--rgb-weight has no effect"),
        ("fuse train TRAIN BOTH --rgb-range=0..1", "--rgb-range has no effect"),
        ("fuse train TRAIN BOTH --scheme=hybrid --degraded-copies=2", "--degraded-copies has no"),
        ("fuse train TRAIN BOTH --batch-size=1", "batch_size is 1"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(
    run, backbones, paired, index, toy_path, tmp_path, command, cause
):
    names = {"TRAIN": paired[0], "DEPTH": backbones[0], "RGB": backbones[1], "INDEX": index}
    words = command.replace("BOTH", "--depth-model=DEPTH --rgb-model=RGB").replace("=", " ").split()
    words = [(names | {"TOY": toy_path}).get(word, word) for word in words]
    assert cause in run(*words, "--out", tmp_path / "out", status=1).output
    assert not (tmp_path / "out").exists()


def test_evaluate_names_a_model_from_the_environment_and_keeps_off_the_users_plots(
    run, backbones, toy_path, tmp_path, monkeypatch
):
    (recipe := tmp_path / "r.toml").write_text("ids = 3\nexpr = 1\nviews = 2")
    monkeypatch.setenv("DEPTHGEN_MODEL", str(toy_path))
    said = run("evaluate", backbones[0], recipe)
    assert ("DEPTHGEN_MODEL" in said.stderr, "toy.h5" in said.stdout, "TAR" in said.stdout) == (
        True,
        True,
        False,
    )
    (tmp_path / "roc.png").write_text("mine")
    before = contents(tmp_path)
    assert (
        "roc.png is there"
        in run("evaluate", backbones[0], recipe, "--plots", tmp_path, status=1).output
    )
    assert "--gamma has no" in run("evaluate", backbones[0], recipe, "--gamma=0.5", status=1).output
    assert contents(tmp_path) == before


class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.noise = torch.nn.Linear(4 * 24 * 24, 40), torch.nn.Dropout()

    def forward(self, x):
        return self.noise(self.layer(x.view(x.shape[0], -1)))


def test_a_users_module_and_its_onnx_score_as_a_direct_count_does(ask, paired, tmp_path):
    torch.manual_seed(0)
    module, small, dataset = Own().eval(), Preparation(size=24), depthgen.open_dataset(paired[1])
    x = torch.from_numpy(depthgen.prepare(dataset.frames(slice(None)), small))
    mirrored = x.flip(3) * torch.tensor([1, -1, 1, 1])[:, None, None]
    unit = torch.nn.functional.normalize(module(x) + module(mirrored)).detach().numpy()
    people, is_gallery = np.array([(s.identity, s.view + s.expression == 0) for s in dataset]).T
    best = people[is_gallery > 0][(unit[is_gallery == 0] @ unit[is_gallery > 0].T).argmax(1)]
    expected = (best == people[is_gallery == 0]).mean()

    torch.onnx.export(module, (x[:5],), tmp_path / "own.onnx", external_data=False)
    result = recognition.evaluate(
        module.train(), dataset, preparation=small, sensor="none", baselines=True
    )
    assert (result.rank1, module.noise.training) == (pytest.approx(expected), True)
    assert (list(result.baselines), result.overlapping_identities) == (["raw_pixels"], None)
    assert ask("evaluate", tmp_path / "own.onnx", paired[1], "--sensor=none")[
        "rank1"
    ] == pytest.approx(expected)
    with pytest.raises(DepthgenError, match=r"batch of \(8, 4, 128, 128\)"):
        recognition.evaluate(module, dataset)


def test_embeddings_are_the_same_from_a_file_an_array_and_the_export(
    run, backbones, index, people, tmp_path
):
    run("embed", backbones[0], index, "--out", tmp_path / "e.npz")
    saved, one = np.load(tmp_path / "e.npz"), people[1][0, 0]
    frames = depthgen.Frames.from_depth(np.rint(one.depth_mm), 380, one.nose[:2])
    assert (saved["names"][5], saved["embeddings"].shape) == ("NA", (20, 128))
    assert np.allclose(np.linalg.norm(saved["embeddings"], axis=1), 1)
    for network in backbones[0], recognition.export(backbones[0], tmp_path / "a.onnx")[0]:
        assert np.allclose(
            recognition.load_recogniser(network).embed(frames), saved["embeddings"][5], atol=1e-4
        )
    # With no torch: depthgen finds and aligns, by what was exported, and ONNX Runtime embeds.
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    design = json.loads(session.get_modelmeta().custom_metadata_map["design"])
    prepared = depthgen.prepare(frames, Preparation(**design["inputs"]["depth"]))
    assert np.allclose(session.run(None, {"depth": prepared})[0], saved["embeddings"][5], atol=1e-4)
    (face,) = depthgen.Finder.load(tmp_path / "a.finder").find(one.depth_mm, one.intrinsics)
    assert np.allclose(face.nose, one.nose, atol=5)


def test_a_gallery_adds_removes_and_identifies(backbones, paired):
    network, frames = (
        recognition.load_recogniser(backbones[0]),
        depthgen.open_dataset(paired[1]).frames(range(6)),
    )
    gallery, unit = recognition.Gallery(network), network.embed(frames)
    gallery.add(["Ann", "Bo", "Cy"], frames[:3])
    gallery.add("Bo", frames[3:5])
    gallery.remove("Ann")
    (found,) = gallery.identify(frames[5], top=9, threshold=1)
    scores = {"Bo": (unit[[1, 3, 4]] @ unit[5]).max(), "Cy": unit[2] @ unit[5]}
    assert {one.identity: one.score for one in found.matches} == pytest.approx(scores, abs=1e-3)
    # With three people, half of their mean is taken off.
    gallery.add("Di", frames[0])
    unit = unit - (unit[[1, 3, 4]].mean(0) + unit[2] + unit[0]) / 3 / 2
    unit /= np.linalg.norm(unit, axis=1, keepdims=True)
    again = {one.identity: one.score for one in gallery.identify(frames[5])[0].matches}
    assert again["Cy"] == pytest.approx(unit[2] @ unit[5], abs=1e-3)
    assert [one.identity for one in (found, *gallery.identify(frames[2:4], threshold=0.99))] == [
        None,
        "Cy",
        "Bo",
    ]


def test_a_run_that_began_on_the_crop_resumes_on_it_and_led3d_can_take_aligned_faces(
    paired, tmp_path
):
    short = {"samples": 64, "batch_size": 32}
    crop = recognition.pretrain(paired[0], tmp_path / "a", "quick", scaling="metric", **short)
    assert (crop.architecture.backbones["depth"].kind, crop.config.learning_rate) == (
        "led3d",
        0.005,
    )
    assert recognition.pretrain(paired[0], tmp_path / "a", "quick", **short) == crop
    led3d = recognition.Backbone(kind="led3d", size=32, width=0.1)
    run = recognition.pretrain(
        paired[0], tmp_path / "b", "paper", scaling="aligned", backbone=led3d, **short
    )
    assert run.architecture.inputs.depth.template == depthgen.Template.load()


def test_the_weights_that_ship_are_small_synthetic_and_as_their_plan_says():
    files = [
        *depthgen.Finder.files(),
        ROOT / "recognition/models/pretrained/checkpoint.safetensors",
    ]
    assert sum(path.stat().st_size for path in files) < 8_000_000
    plan = tomllib.loads((ROOT / "manifests/pretrained.toml").read_text())
    recipes = [faces["recipe"] for network in plan["networks"] for faces in network["faces"]]
    learned = [
        (one.population.partition(":")[2], one.ids)
        for one in recognition.info("pretrained").trained_on
    ]
    assert learned == [(str(recipe["seed"]), recipe["ids"]) for recipe in recipes]
    unseen = depthgen.Recipe(first_id=10**6, ids=30, expr=2, views=5)
    assert recognition.evaluate("pretrained", unseen).rank1 > 0.9
