"""Prints what a machine that only renders needs, for `pip install -r`. It leaves out training."""

import re
import tomllib
from pathlib import Path

# anny would bring torch. Its data is the built-in head, so install it with --no-deps.
LEFT_OUT = {"anny", "onnx", "onnxscript", "safetensors", "tensorboard", "torch"}
# These find faces in real captures, and read them.
LEFT_OUT |= {"imagecodecs", "onnxruntime", "OpenEXR", "pypcd4", "tifffile"}

if __name__ == "__main__":
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    for line in *project["dependencies"], *extras["cluster"], *extras["s3"]:
        if re.split(r"[^\w-]", line)[0] not in LEFT_OUT:
            print(line)
