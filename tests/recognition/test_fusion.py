import json
import math
import shutil

import numpy as np
import onnxruntime
import pytest
import torch

from depthgen import Preparation
from depthgen.sensing.frames import Colour, Depth, Frames
from recognition import SCHEMES, Config, Description, Gallery, Recogniser, load_recogniser
from recognition.config import Architecture, Backbone, Inputs
from recognition.evaluation.degrade import Degradation
from recognition.fusion import acw
from recognition.inference.gallery import fuse
from tests.support.commands import complete
from tests.support.server import loopback_hub

BRIEF = ("--preset=quick", "--epochs=1", "--batch-size=96")


@pytest.fixture(scope="module")
def parts(backbones):
    return "--depth-model", backbones[0], "--rgb-model", backbones[1]


@pytest.fixture(scope="module")
def acw_run(run, paired, parts, tmp_path_factory):
    run("fuse", "train", paired[0], *parts, "--out", folder := tmp_path_factory.mktemp("acw"))
    return folder


@pytest.fixture(scope="module")
def onnx_rgb(run, backbones, tmp_path_factory):
    run("export", backbones[1], "--out", path := tmp_path_factory.mktemp("onnx") / "rgb.onnx")
    return path


def test_acws_loss_and_gradients_match_a_worked_example():
    # z = (0.2, 0.6), y = (1, 0) and c = 0.5 give z' = (0.6, 0.3), and p = (0.5744, 0.4256).
    z, c = torch.tensor([[0.2, 0.6]], requires_grad=True), torch.tensor([0.5], requires_grad=True)
    task, doubt = acw.losses(z / 4, c, torch.tensor([0]), scale=4)
    (task + 0.1 * doubt).backward()
    assert (task.item(), doubt.item()) == pytest.approx((-math.log(0.5744), math.log(2)), abs=1e-4)
    # dL/dz = c (p - y), and dL/dc = (p - y) . (z - y) - lambda / c.
    assert z.grad[0].tolist() == pytest.approx([-0.2128, 0.2128], abs=1e-4)
    assert c.grad.item() == pytest.approx(0.4256 * (0.8 + 0.6) - 0.2, abs=1e-4)
    assert (acw.next_lambda(0.1, 0.2, 0.3), acw.next_lambda(0.1, 0.4, 0.3)) == (
        0.1 / 1.01,
        0.1 / 0.99,
    )


def test_acw_learns_which_of_any_number_of_modalities_to_trust():
    torch.manual_seed(0)
    labels, embeddings, is_bad = torch.arange(4000) % 40, {}, {}
    for name, width in {"a": 16, "b": 24, "c": 32}.items():
        is_bad[name] = (torch.rand(4000) < 0.3) & (torch.arange(4000) >= 40)
        clear = torch.randn(40, width)[labels] + 0.3 * torch.randn(4000, width)
        embeddings[name] = torch.where(is_bad[name][:, None], 0.3 * torch.randn(4000, width), clear)
    with_gaps = embeddings | {
        "c": embeddings["c"].masked_fill((torch.arange(4000) > 3000)[:, None], torch.nan)
    }
    for name, network in acw.fit(
        with_gaps, labels, torch.arange(4000) < 40, Config(**acw.DEFAULTS)
    ).items():
        confidence = network(embeddings[name])
        assert confidence[is_bad[name]].mean() < confidence[~is_bad[name]].mean() - 0.2


def test_the_score_is_the_confidence_weighted_sum_and_survives_a_missing_modality():
    def described(*vectors):
        return Description(torch.tensor(vectors), torch.ones(len(vectors)))

    entries = {
        "rgb": described([1.0, 0], [0, 1.0], [0.6, 0.8]),
        "depth": described([0, 1.0], [1.0, 0], [0.0, 0]),
    }
    probes = {"rgb": described([0.6, 0.8], [0.0, 0]), "depth": described([0.6, 0.8], [0.6, 0.8])}
    probes = {
        name: one._replace(weight=torch.tensor([w, w]))
        for (name, one), w in zip(probes.items(), (0.9, 0.3), strict=True)
    }
    crop = Architecture.single(Backbone(kind="led3d", size=16, width=0.1), Preparation(size=16))
    (gallery := Gallery(Recogniser(crop))).enrol(["Ann", "Bo", "Bo"], entries)
    scores = fuse(gallery.cosines(probes), probes)
    assert np.allclose(
        scores, [[(0.9 * 0.6 + 0.3 * 0.8) / 1.2, (0.9 * 1 + 0.3 * 0.6) / 1.2], [0.8, 0.6]]
    )


def test_signal_schemes_follow_their_formulas():
    rgb, depth = torch.tensor([-0.5, 0.2, 0.9]).reshape(1, 3, 1, 1), torch.full((1, 4, 1, 1), 0.7)
    expected = {
        "max": [0.4, 0.4, 0.9],
        "sum": [-0.1, 0.6, 1.3],
        "mean": [-0.05, 0.3, 0.65],
        "concat4": [-0.5, 0.2, 0.9, 0.4],
        "concat6": [-0.5, 0.2, 0.9, 0.4, 0.4, 0.4],
    }
    for op, values in expected.items():
        backbones = dict.fromkeys(["rgb", "depth", "joint"], Backbone(kind="module", size=16))
        inputs = Inputs(depth=Preparation(size=16), rgb=16)
        architecture = Architecture(scheme=f"signal-{op}", inputs=inputs, backbones=backbones)
        network = Recogniser(architecture, dict.fromkeys(backbones, torch.nn.Flatten()))
        joint = network({"rgb": rgb, "depth": depth})["joint"]
        assert joint[0].tolist() == pytest.approx(values, abs=1e-6)


@pytest.mark.parametrize(
    ("scheme", "formula", "weights"),
    [
        ("feature-max", torch.maximum, [0, 0, 1]),
        ("feature-sum", lambda a, b: a + b, [0, 0, 1]),
        ("feature-mean", lambda a, b: a / 2 + b / 2, [0, 0, 1]),
        ("feature-concat", lambda a, b: torch.hstack([a, b]), [0, 0, 1]),
        ("hybrid", lambda a, b: torch.hstack([a, b]), [1, 1, 1]),
        ("score", None, [0.75, 0.25]),
    ],
)
def test_feature_and_score_schemes_follow_their_formulas(scheme, formula, weights):
    tiny = {
        name: Backbone(kind="led3d", channels=c, size=16, width=0.1)
        for name, c in (("rgb", 3), ("depth", 4))
    }
    design = Architecture(
        scheme=scheme,
        inputs=Inputs(depth=Preparation(size=16), rgb=16),
        backbones=tiny,
        rgb_weight=0.75,
    )
    network = Recogniser(design).eval()
    found = network({"rgb": torch.rand(2, 3, 16, 16), "depth": torch.rand(2, 4, 16, 16)})
    assert [one.weight[0].item() for one in network.weigh(found).values()] == weights
    assert len(network.trained_branches) == np.count_nonzero(weights)
    assert formula is None or torch.allclose(
        found["joint"], network.joint(formula(found["rgb"], found["depth"]))
    )


def test_degradation_darkens_and_shrinks_without_moving_the_face():
    ramp = np.tile(np.arange(100, dtype=np.float32), (1, 100, 1))
    depth = Depth(ramp + 600, np.array([[300, 300, 49.5, 49.5]]), np.array([[42.0, 42, 642]]))
    colour = Colour(np.full((1, 100, 100, 3), 128, np.uint8), 42.0 + np.indices((1, 5, 2))[1])
    worse = Degradation(0.5, 0.2, 0.2).apply(Frames(depth, colour))
    assert (worse.colour.rgb.shape, worse.colour.rgb.max()) == ((1, 20, 20, 3), 64)
    assert np.allclose(
        [*worse.depth.nose[0], *worse.colour.landmarks[0, 0], worse.depth.mm[0, 8, 8]],
        [8, 8, 642, 8, 8, 642],
    )
    assert np.allclose(worse.depth.intrinsics, [60, 60, 9.5, 9.5])


def test_acw_freezes_its_backbones_and_holds_them(ask, acw_run, backbones, paired):
    facts = ask("fuse", "evaluate", acw_run, paired[1])
    assert list(facts["rank1"]) == ["rgb", "depth", "sum", "acw"]
    assert facts["rank1"]["depth"] == ask("evaluate", backbones[0], paired[1])["rank1"]
    assert facts["rank1"]["rgb"] == ask("evaluate", backbones[1], paired[1])["rank1"]
    dark = ask("fuse", "evaluate", acw_run, paired[1], "--gamma=0.2")
    assert dark["confidence"]["depth"] == facts["confidence"]["depth"]
    assert abs(dark["confidence"]["rgb"] - facts["confidence"]["rgb"]) > 1e-3
    assert dark["rank1"]["rgb"] < facts["rank1"]["rgb"]


def test_acw_scores_a_probe_that_lacks_a_modality(ask, acw_run, index):
    lines = [line.split(",") for line in index.read_text().splitlines()]
    for cells in lines:
        cells[1] = "" if cells[3] == "probe" else cells[1]
    index.write_text("\n".join(map(",".join, lines)))
    facts = ask("fuse", "evaluate", acw_run, index)
    assert (facts["probes"], facts["rank1"]["rgb"]) == (8, 0)
    assert facts["rank1"]["acw"] == facts["rank1"]["depth"] > 0


def test_a_signal_network_starts_from_the_colour_networks_weights(run, backbones, paired, tmp_path):
    command = (
        "--rgb-model",
        backbones[1],
        "--scheme=signal-concat6",
        *BRIEF,
        "--learning-rate=1e-9",
    )
    run("fuse", "train", paired[0], *command, "--out", tmp_path)
    joint = load_recogniser(tmp_path).backbones["joint"]
    rgb = load_recogniser(backbones[1]).backbones["rgb"]
    assert joint[0].weight.shape[1] == 6
    assert torch.allclose(joint[3].weight, rgb[3].weight, atol=1e-6)


@pytest.mark.parametrize("fused_run", [False, True])
def test_the_onnx_export_matches_torch(run, acw_run, backbones, tmp_path, fused_run):
    run("export", source := acw_run if fused_run else backbones[0], "--out", tmp_path / "a.onnx")
    network, session = load_recogniser(source), onnxruntime.InferenceSession(tmp_path / "a.onnx")
    batch = {one.name: torch.rand(3, *one.shape[1:]) for one in session.get_inputs()}
    with torch.no_grad():
        expected = [
            value
            for one in network.weigh(network.features(batch)).values()
            for value in one[: 1 + fused_run]
        ]
    for theirs, ours in zip(
        session.run(None, {n: x.numpy() for n, x in batch.items()}), expected, strict=True
    ):
        assert np.allclose(theirs, ours, atol=1e-4)
    assert b"site-packages" not in (tmp_path / "a.onnx").read_bytes()


def test_an_onnx_recogniser_serves_as_the_colour_branch(
    run, ask, backbones, onnx_rgb, paired, tmp_path
):
    copy = shutil.copy(onnx_rgb, tmp_path)
    command = (
        "fuse",
        "train",
        paired[0],
        "--depth-model",
        backbones[0],
        "--rgb-model",
        copy,
        "--epochs=2",
    )
    run(*command, "--out", tmp_path / "run")
    assert (
        "needs a run" in run(*command, "--scheme=hybrid", "--out", tmp_path / "b", status=1).output
    )
    (tmp_path / "rgb.onnx").unlink()
    expected = ask("evaluate", backbones[1], paired[1])["rank1"]
    assert ask("fuse", "evaluate", tmp_path / "run", paired[1])["rank1"]["rgb"] == pytest.approx(
        expected, abs=0.04
    )
    run("export", tmp_path / "run", "--out", tmp_path / "a.onnx")
    assert (tmp_path / "a.rgb.onnx").read_bytes() == onnx_rgb.read_bytes()


def test_sface_is_the_default_and_comes_from_the_hub(backbones, onnx_rgb, paired, tmp_path):
    import onnx

    model = onnx.load(onnx_rgb)
    del model.metadata_props[:]
    onnx.save(model, other := tmp_path / "cosface_r50.onnx")
    command = (
        "fuse",
        "train",
        paired[0],
        "--depth-model",
        backbones[0],
        "--epochs=1",
        "--out",
        tmp_path / "run",
    )
    with loopback_hub(tmp_path / "hub") as (hub, env):
        hub["files"] = dict.fromkeys(
            ["face_recognition_sface_2021dec.onnx", "m.onnx"], model.SerializeToString()
        )
        options = {"env": env, "package": "recognition"}
        assert "--rgb-range" in complete(
            *command, "--rgb-model=hf://me/faces/m.onnx", status=1, **options
        )
        assert "--rgb-range" in complete(*command, "--rgb-model", other, status=1, **options)
        complete(*command, **options)
    backbone = load_recogniser(tmp_path / "run").architecture.backbones["rgb"]
    assert (backbone.kind, backbone.offset, backbone.gain) == ("onnx", 0, 1)


def test_the_study_of_schemes_trains_and_times_every_one(ask, paired, parts, tmp_path):
    results = ask(
        "study", "schemes", paired[0], "--test", paired[1], *parts, *BRIEF, "--out", tmp_path
    )
    assert tuple(results) == tuple(SCHEMES)
    assert all(
        list(facts["rank1"]) == ["rgb", "depth", "sum", name] for name, facts in results.items()
    )
    assert all(facts["extraction_ms"] > 0 and facts["probes"] == 88 for facts in results.values())
    assert results["score"]["rank1"]["score"] == results["score"]["rank1"]["sum"]


def test_depth_alone_is_a_trained_network_whichever_schemes_are_studied(
    run, ask, backbones, paired, tmp_path
):
    command = (
        "study",
        "schemes",
        paired[0],
        "--test",
        paired[1],
        "--rgb-model",
        backbones[1],
        *BRIEF,
    )
    results = ask(*command, "--scheme=signal-max", "--scheme=acw", "--out", tmp_path)
    assert list(results["signal-max"]["rank1"]) == ["rgb", "signal-max"]
    assert results["acw"]["rank1"]["depth"] == results["score"]["rank1"]["depth"]
    (row,) = [
        line for line in (tmp_path / "results.md").read_text().splitlines() if "depth alone" in line
    ]
    assert f"{results['score']['rank1']['depth']:.1%}" in row.split("|")[-3]
    (tmp_path / "results.md").write_text("my notes")
    assert "results.md is there already" in run(*command, "--out", tmp_path, status=1).output


def test_acw_stops_after_its_samples(run, paired, parts, tmp_path, monkeypatch):
    steps = []
    monkeypatch.setattr(acw, "next_lambda", lambda *given: steps.append(1) or given[0])
    run("fuse", "train", paired[0], *parts, "--samples=100", "--batch-size=32", "--out", tmp_path)
    assert len(steps) == 4


def test_the_ablation_and_the_conditions(ask, paired, parts, tmp_path):
    results = ask(
        "study", "ablation", paired[0], "--test", paired[1], *parts, *BRIEF, "--out", tmp_path
    )
    alone = {
        name: (facts["rank1"]["rgb"], facts["rank1"]["depth"]) for name, facts in results.items()
    }
    assert alone["M1"] == alone["M2"] == (alone["M3"][0], alone["M4"][1])
    assert alone["M5"] == alone["M6"] == (alone["M4"][0], alone["M3"][1])
    sweeps = ask(
        "study", "conditions", tmp_path / "M6", paired[1], "--out", tmp_path / "conditions"
    )
    assert sweeps["scale"]["1.0"]["rank1"] == results["M6"]["rank1"]
    assert json.loads((tmp_path / "conditions/results.json").read_text()) == sweeps
    assert (tmp_path / "conditions/confidence.png").stat().st_size
