import numpy as np
import pytest
from PIL import Image

from depthgen import SENSOR_NAMES, Capture, Recipe, fit_sensor, load_sensor, open_dataset, simulate
from tests.support.commands import ask, run
from tests.support.files import write

OWN = "size = [320, 240]\nintrinsics = [400, 400, 160, 120]\naxial_mm = [0.5, 0, 4]\n"


@pytest.fixture(scope="module")
def heads(head):
    return open_dataset(Recipe(ids=15, expr=1, views=2, size=256), head).frames(slice(None))


@pytest.mark.parametrize("name", SENSOR_NAMES)
def test_a_preset_written_as_a_file_is_the_same_sensor(name, tmp_path):
    run("sensor", name.upper(), "--out", tmp_path / "s.toml")
    assert load_sensor(tmp_path / "s.toml") == load_sensor(name)


@pytest.mark.parametrize("name", [*SENSOR_NAMES, "own"])
def test_a_fit_recovers_a_known_sensor(name, heads, tmp_path):
    own = write(tmp_path / "s.toml", OWN + "holes = 0.04\nstep_mm = 0.25\n")
    known = load_sensor(own if name == "own" else name)
    frames = simulate(heads, Capture(known, clutter=True), seed=1).depth.mm
    fitted = fit_sensor(frames, focal_px=known.focal_px, like="kinect-v2").sensor
    for mm in np.linspace(*known.usual_mm, 3):
        assert fitted.sigma_mm(mm) == pytest.approx(known.sigma_mm(mm), rel=0.1)
    assert fitted.step_mm == known.step_mm
    assert fitted.step_at_1m_mm == pytest.approx(known.step_at_1m_mm, rel=0.1)
    assert fitted.holes == pytest.approx(known.holes, abs=0.006)


def test_the_command_reads_a_folder_in_another_unit_and_keeps_the_users_picture(tmp_path):
    wall = 900 + np.arange(300) * 0.3 + np.random.default_rng(0).normal(0, 2, (200, 300))
    (tmp_path / "in").mkdir()
    Image.fromarray(np.rint(wall * 5).astype(np.uint16)).save(tmp_path / "in/a.PNG")
    Image.new("RGB", (9, 9)).save(tmp_path / "in/colour.png")
    command = "sensor", "fit", tmp_path / "in", "--depth-unit-mm=0.2", "--focal-px=300", "--out"
    assert ask(*command, tmp_path / "s.toml")["frames"] == 1
    sensor = load_sensor(tmp_path / "s.toml")
    assert (sensor.size, sensor.unit_mm, sensor.step_mm) == ((300, 200), 0.2, 0.2)
    assert sensor.sigma_mm(950) == pytest.approx(2, rel=0.1)
    assert Image.open(tmp_path / "s.png").width > 128
    write(tmp_path / "t.png", "mine")
    run(*command, tmp_path / "t.toml", status=1)
    assert (tmp_path / "t.png").read_text() == "mine"
    assert "8-bit" in run("sensor", "fit", tmp_path / "in/colour.png", status=1).output
    np.save(tmp_path / "metres.npy", wall / 1000)
    (band,) = ask("sensor", "fit", tmp_path / "metres.npy")[
        "bands"
    ]  # such floats can only be metres
    assert band["distance_mm"] == pytest.approx(945, abs=5)


def test_real_kinect_frames_give_its_published_noise(shared):
    fitted = fit_sensor(shared / "data/kinect-faces").sensor
    assert fitted.sigma_mm(850) == pytest.approx(1.5 - 0.5 * 0.85 + 0.3 * 0.85**2, rel=0.15)
    assert (fitted.step_mm, fitted.step_at_1m_mm) == (1, 0)
    assert fitted.holes < 0.005


@pytest.mark.parametrize(
    ("line", "key"),
    [("hole = 0.1", "hole"), ("holes = 2", "holes"), ("range_mm = [0.5, 4]", "range_mm"),
     ("slant_mm = [-9, 0, 0]", "slant_mm"), ("step_mm = nan", "step_mm")],
)  # fmt: skip
def test_a_bad_sensor_file_names_itself_and_the_key(line, key, tmp_path):
    path = write(tmp_path / "mine.toml", OWN + line)
    output = run("render", "--outputs=captured", "--sensor", path, "--dry-run", status=1).output
    assert "mine.toml" in output
    assert key in output
