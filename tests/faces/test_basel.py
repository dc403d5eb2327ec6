import hashlib

import h5py
import numpy as np
import pytest

from depthgen import DepthgenError, Recipe, load_model
from depthgen.synthesis.sampler import Sampler
from tests.support import basel


def formula(file, shape, expression):
    def term(group, weights):
        model = {name: np.array(file[f"{group}/model/{name}"], float) for name in PARTS}
        return model["mean"] + model["pcaBasis"] @ (np.sqrt(model["pcaVariance"]) * weights)

    moved = 0 if expression is None else term("expression", expression)
    return (term("shape", shape) + moved).reshape(-1, 3)


PARTS = ("mean", "pcaBasis", "pcaVariance")


def check_against_the_formula(path):
    model = load_model(path)
    sampler, rank = Sampler(Recipe(), model), model.identity.size
    neutral, expressive = sampler.weights(np.array([[7, 0], [7, 3]]))
    with h5py.File(path) as file:
        assert np.allclose(sampler.vertices(7, 0), formula(file, neutral[:rank], None), atol=1e-4)
        expected = formula(file, neutral[:rank], expressive[rank + 1 :])
        assert np.allclose(sampler.vertices(7, 3), expected, atol=1e-4)
    assert model.info.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


def test_faces_follow_the_formula_and_neutral_drops_the_expression_mean(toy_path):
    check_against_the_formula(toy_path)


def test_a_file_from_basels_own_library_follows_the_formula(shared):
    check_against_the_formula(shared / "data/statismo/random-momo.h5")


def test_a_volume_model_is_refused(shared):
    with pytest.raises(DepthgenError, match="not a Basel face model"):
        load_model(shared / "data/statismo/TetraMeshModel2.h5")


def test_both_landmark_forms_are_matched_on_the_reference_mesh(tmp_path, toy):
    arrays = basel.arrays()
    del arrays["metadata/landmarks/json"]
    spots = arrays["shape/representer/points"].T
    lines = [f"{name} 1 {' '.join(map(str, spots[v]))}" for name, v in toy.landmarks.items()]
    arrays["metadata/landmarks/text"] = np.bytes_("\r\n".join(lines) + "\n\n")
    assert toy.landmarks["center.chin.tip"] == 17
    assert load_model(basel.write(tmp_path / "2017.H5", arrays)).landmarks == toy.landmarks


@pytest.mark.parametrize("scaled", [("shape", "expression"), ("shape",), ()])
def test_a_file_with_no_version_may_have_its_columns_scaled_or_not(tmp_path, toy, scaled):
    arrays = {name: value for name, value in basel.arrays().items() if "version" not in name}
    for group in scaled:
        arrays[f"{group}/model/pcaBasis"] *= np.sqrt(arrays[f"{group}/model/pcaVariance"])
    assert np.allclose(
        load_model(basel.write(tmp_path / "a.h5", arrays)).mesh.basis, toy.mesh.basis
    )


def test_clockwise_triangles_are_turned_round(tmp_path, toy):
    arrays = basel.arrays()
    arrays["shape/representer/cells"] = arrays["shape/representer/cells"][::-1]
    turned = load_model(basel.write(tmp_path / "a.h5", arrays))
    assert (turned.mesh.triangles == toy.mesh.triangles).all()


def test_a_file_without_expressions_gives_neutral_faces_only(tmp_path, toy):
    arrays = {name: value for name, value in basel.arrays().items() if "expression" not in name}
    model = load_model(basel.write(tmp_path / "a.h5", arrays))
    neutral = Sampler(Recipe(expr=1), model).vertices(3, 0)
    assert (neutral == Sampler(Recipe(), toy).vertices(3, 0)).all()
    with pytest.raises(DepthgenError, match=r"no expression model.*--expr 1"):
        Sampler(Recipe(expr=2), model)


def with_nan(values):
    values.flat[5] = np.nan
    return values


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("shape/model/mean", with_nan, "NaN"),
        ("expression/model/mean", with_nan, "NaN"),
        ("expression/model/pcaBasis", with_nan, "NaN"),
        ("shape/model/pcaVariance", np.negative, "variances are negative"),
        ("shape/model/pcaBasis", np.transpose, "pcaBasis has the shape"),
        ("shape/model/mean", lambda mean: mean * 1000, "unit is wrong"),
        ("shape/model/mean", lambda mean: mean / 1000, "unit is wrong"),
        ("shape/model/mean", np.negative, r"look along \+z"),
        ("shape/model/mean", lambda _: "text", "no array shape/model/mean"),
        ("shape/representer/cells", lambda cells: cells + 1, "vertices that it does not have"),
        ("shape/representer/cells", lambda cells: cells - 1, "vertices that it does not have"),
        ("shape/representer/cells", lambda cells: cells + 0.5, "not whole numbers"),
        ("metadata/landmarks/json", lambda _: np.array([b"{oops"]), "landmarks are damaged"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, spoil, cause):
    arrays = basel.arrays()
    arrays[name] = spoil(arrays[name])
    with pytest.raises(DepthgenError, match=f"bad.h5.*{cause}"):
        load_model(basel.write(tmp_path / "bad.h5", arrays))


def test_an_enormous_model_is_refused_before_it_is_read(tmp_path):
    with h5py.File(basel.write(tmp_path / "a.h5"), "a") as file:
        del file["shape/representer/points"]
        file.create_dataset("shape/representer/points", (3, 10**10), "f4", chunks=True)
    with pytest.raises(DepthgenError, match="the limits are"):
        load_model(tmp_path / "a.h5")


def test_other_files_are_refused_with_their_cause(tmp_path, toy_path):
    (tmp_path / "cut.h5").write_bytes(toy_path.read_bytes()[:20000])
    for name in "01_MorphableModel.mat", "text.h5", "notes.txt":
        (tmp_path / name).write_text("hello")
    causes = {
        "cut.h5": "cut short",
        "text.h5": "of another kind",
        "01_MorphableModel.mat": "2009",
        "notes.txt": "expected an ICT-FaceKit folder",
        "absent.h5": "no such file",
        "": "not ICT-FaceKit's",
    }
    for name, cause in causes.items():
        with pytest.raises(DepthgenError, match=cause):
            load_model(tmp_path / name)
