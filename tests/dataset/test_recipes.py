import json
import platform
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from scipy.spatial.distance import pdist

from depthgen import DepthgenError, Recipe, open_dataset, read_recipe
from depthgen.dataset.manifest import Manifest
from depthgen.synthesis.sampler import Sampler
from depthgen.synthesis.spacing import signatures
from tests.support.commands import ask, complete, count_shards, run

MANIFESTS = Path(__file__).parents[2] / "manifests"
GOLDEN = MANIFESTS / "small.json"


def content_hashes(path):
    return [shard["content_sha256"] for shard in json.loads(path.read_text())["shards"]]


def neutral(count):
    return np.c_[np.arange(count), np.zeros(count, int)]


@pytest.mark.parametrize("name", ["small.json", "controls.json", "rooms.json"])
@pytest.mark.parametrize("cpu", ["native", "haswell", "generic"])
def test_a_released_manifest_rebuilds_to_the_same_content_on_any_cpu(tmp_path, name, cpu):
    """The hashes in these manifests must never change."""
    if cpu == "haswell" and platform.machine() != "x86_64":
        pytest.skip("needs an x86 CPU")
    env = {"DEPTHGEN_CACHE": str(tmp_path / "cache")}
    if cpu != "native":
        env |= {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": ""}
    if cpu == "generic" and platform.machine() == "x86_64":
        from numpy._core._multiarray_umath import __cpu_dispatch__ as optional

        env |= {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": " ".join(optional)}
    output = complete("render", "--recipe", MANIFESTS / name, "--out", tmp_path / "a", env=env)
    assert "Every shard has the content" in output
    assert content_hashes(tmp_path / "a/manifest.json") == content_hashes(MANIFESTS / name)


def test_a_rebuild_refuses_another_model_and_stops_at_other_pixels(tmp_path, toy_path):
    command = ("render", "--out", tmp_path / "a", "--recipe")
    assert "different model" in run(*command, GOLDEN, "--model", toy_path, status=1).output
    (tmp_path / "m.json").write_text(
        GOLDEN.read_text().replace(content_hashes(GOLDEN)[0], "0" * 64)
    )
    assert (
        "000000.tar came out with other pixels"
        in run(*command, tmp_path / "m.json", status=1).output
    )
    assert not (tmp_path / "a/000000.tar").exists()


def test_a_gpu_manifest_states_its_tolerance(tmp_path, egl_device):
    run("render", "--ids=1", "--expr=1", "--views=2", "--backend=egl", "--out", tmp_path / "a")
    assert ask("info", tmp_path / "a")["tolerance"]["depth_steps"] == 1
    rebuilt = run("render", "--recipe", tmp_path / "a/manifest.json", "--out", tmp_path / "b")
    assert "99.9% of covered pixels" in rebuilt.output


def test_the_schema_is_the_codes_and_every_file_in_manifests_is_valid():
    schema = json.loads((MANIFESTS / "schema.json").read_text())
    assert schema == Manifest.model_json_schema()
    for path in {*MANIFESTS.glob("*.json"), *MANIFESTS.glob("*.toml")} - {
        MANIFESTS / "schema.json",
        MANIFESTS / "pretrained.toml",  # a plan for training, which the docs' tests run
    }:
        assert read_recipe(path).recipe.samples > 0
        if path.suffix == ".json":
            jsonschema.validate(json.loads(path.read_text()), schema)
    assert read_recipe(MANIFESTS / "paper.toml").recipe.samples == 4_920_000


def test_a_typed_recipe_finds_its_model_and_options_override_it(tmp_path, toy_path):
    (tmp_path / "toy.h5").write_bytes(toy_path.read_bytes())
    text = "\ufeffIDs = 3\r\n\r\nexpr = 2 # few\r\nShard-Size = 12\r\n"
    text += 'outputs = "Depth, Normal"\r\nmodel = "toy.h5"'
    (tmp_path / "r.TOML").write_text(text)
    run("render", "--recipe", tmp_path / "r.TOML", "--expr=1", "--out", tmp_path / "a")
    manifest = open_dataset(tmp_path / "a").manifest
    assert manifest.recipe == Recipe(ids=3, expr=1, shard_size=12, outputs=["normal"])
    assert (manifest.model.name, count_shards(tmp_path / "a")) == ("toy.h5", 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("veiws = 3", "Did you mean views"),
        ("identities = 3", "Did you mean id"),
        ("ids = 3\nIDS = 4", "ids twice"),
        ("ids = true", "ids is True"),
        ("ids = 2.5", "ids is 2.5"),
        ("ids = 10,000", "line 1"),
        ("max_yaw = nan", "max_yaw is nan"),
        ("# nothing", "is empty"),
        ("model = 3", "in quotes"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
)
def test_a_bad_recipe_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(DepthgenError, match=cause):
        read_recipe(tmp_path / "r.toml")


def test_spread_strength_and_pose_range_scale_what_they_name(head):
    faces = np.c_[np.arange(300), np.ones(300, int)]
    usual = Sampler(Recipe(), head)
    calm = Sampler(
        Recipe(
            identity_spread=0.5, expression_strength=0.25, max_yaw=30, max_pitch=0, jitter=False
        ),
        head,
    )
    apart = [pdist(signatures(head, one.weights(neutral(300)))) for one in (usual, calm)]
    assert np.allclose(apart[1], apart[0] / 2, atol=1e-3)
    jaw = head.identity.size + head.expression.names.index("mouthSmileLeft")
    assert np.allclose(calm.weights(faces)[:, jaw], usual.weights(faces)[:, jaw] / 4, atol=0.01)
    assert np.abs(calm.shots(faces, np.arange(12)).angles_deg).max((0, 1)).tolist() == [30, 0, 0]


def test_a_minimum_distance_holds_and_keeps_the_first_people(head):
    def people(count, **fields):
        return Sampler(Recipe(ids=count, **fields), head).weights(neutral(count))

    free, spaced = people(600), people(600, min_distance=2.8)
    assert pdist(signatures(head, free)).min() < 2.8 <= pdist(signatures(head, spaced)).min() + 1e-4
    assert (spaced[:100] == people(100, min_distance=2.8)).all()
    assert 0 < (spaced != free).any(1).mean() < 0.7
    with pytest.raises(DepthgenError, match="people fit 20 mm apart"):
        people(50, min_distance=20)


def test_exported_coefficients_make_the_mesh(tmp_path, toy, toy_path):
    run(
        "render",
        "--ids=2",
        "--expr=2",
        "--outputs=coefficients",
        "--model",
        toy_path,
        "--out",
        tmp_path,
    )
    for one in open_dataset(tmp_path):
        mesh = toy.mesh.mean + toy.mesh.basis @ one.coefficients
        assert np.allclose(
            mesh, Sampler(Recipe(), toy).vertices(one.identity, one.expression), atol=1e-3
        )


@pytest.mark.parametrize(
    ("size", "views", "faces"), [(128, 12, 833), (512, 12, 64), (512, 50, 16), (2048, 900, 1)]
)
def test_a_shard_of_large_images_holds_whole_draws_of_faces(size, views, faces):
    assert Recipe(size=size, views=views).faces_per_shard == faces
