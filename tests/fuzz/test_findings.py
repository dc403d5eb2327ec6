"""Damage that ended in a crash, a hang or a wrong result until its reader checked for it."""

import re

import pytest

from depthgen import DepthgenError
from tests.fuzz.targets import TARGETS

# A target, the end of a file's name, what to replace in it, with what, and the error's cause.
CASES = [
    ("unfinished", "", rb'"samples":1,', b'"samples":2,', "damaged. Remove it"),
    ("unfinished", "plan.json", rb'"samples": 2', b'"samples": 3', "sample count"),
    ("unfinished", "", rb'"name":"0', b'"name":"1', "damaged. Remove it"),
    ("members", ".json", rb'(?<="world_to_camera":\[\[)[-\d.]+', b"1e999", "world_to_camera"),
    ("members", ".json", rb'(?<="identity":)\d+', b"1" + b"0" * 30, "identity"),
    ("members", ".json", rb'(?<="intrinsics":\[)[\d.]+,', b"", "intrinsics"),
    ("ict", ".json", rb"\d+", b"1e999", "vertex_indices.json is damaged"),
    (
        "index",
        ".csv",
        rb"22,22,42,22,32,32,25,42,39,42",
        b".3,.3,.6,.3,.5,.5,.4,.7,.6,.7",
        "pixels",
    ),
    ("scans", ".obj", rb"(?m)^(v \S+ \S+) \S+", rb"\1", "a.obj"),
    ("bosphorus", ".lm3", rb"0 0 0", b"NaN 0 0", "its nose at"),
    ("bosphorus", ".lm2", rb"32 32", b"NaN 32", "its landmarks"),
    ("lock3dface", ".txt", rb"x:64", b"x:1.2.3", "has 0 points"),
    ("lock3dface", ".txt", rb"x:64", b"x:" + b"9" * 400, "its nose at"),
    ("lock3dface", ".json", rb"\[\]", b"[" * 9999, "as a split"),
    ("checkpoints", ".json", rb'"size":16,"radius', b'"size":64,"radius', "does not fit"),
    ("checkpoints", ".json", rb'"led3d"(.*)0\.1', rb'"resnet80"\1 4', "do not fit"),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0]}: {case[-1]}")
def test_the_error_names_the_cause(case, tmp_path):
    name, suffix, old, new, cause = case
    files, read = TARGETS[name](tmp_path)
    for path in [path for path in files if path.name.endswith(suffix)]:
        path.write_bytes(re.sub(old, new, path.read_bytes()))
    with pytest.raises(DepthgenError, match=cause):
        read()
