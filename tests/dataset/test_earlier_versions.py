"""Files that an earlier depthgen wrote. They are never written again."""

import shutil
from pathlib import Path

from depthgen import open_dataset
from tests.support.commands import ask, run

VERSION_1 = Path(__file__).with_name("version-1")


def test_a_dataset_from_another_compressor_opens_whole():
    assert ask("verify", VERSION_1, "--pixels")["ok"]
    assert [one.rgb.shape for one in open_dataset(VERSION_1)] == [(24, 24, 3)] * 4


def test_its_lost_shard_is_rendered_again_with_the_same_images(tmp_path):
    shutil.copy(VERSION_1 / "manifest.json", tmp_path)
    run("verify", tmp_path, "--repair")
    for new, old in zip(open_dataset(tmp_path), open_dataset(VERSION_1), strict=True):
        assert (new.depth == old.depth).all()
        assert (new.normal == old.normal).all()
        assert abs(new.rgb.astype(int) - old.rgb).max() < 8  # another libjpeg may round otherwise
