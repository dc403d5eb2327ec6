"""Machines that the tests do not run on, imitated."""

import shutil
import sys
from pathlib import Path

import pytest
import torch

from depthgen import DepthgenError
from recognition import checkpoint
from recognition.config import Config
from recognition.training.run import with_preset


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_checkpoint_that_was_read_is_not_left_mapped(tmp_path):
    """Windows could not replace it."""
    shutil.copy(
        Path(checkpoint.__file__).parent / "models/pretrained/checkpoint.safetensors", tmp_path
    )
    found = checkpoint.read(tmp_path)
    assert found.part(checkpoint.NETWORK)
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_a_gpu_whose_driver_is_too_old_does_not_silently_mean_the_cpu(tmp_path, monkeypatch):
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr("recognition.distributed._DEVICE_FILES", tmp_path)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert with_preset(Config()).preset == "quick"
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert with_preset(Config(preset="quick")).preset == "quick"
    with pytest.raises(DepthgenError, match="driver 580"):
        with_preset(Config())
