"""What each step gives: short runs of `quick`, all tested through a Kinect v2."""

import tempfile

import depthgen
import recognition
from depthgen import Recipe
from recognition.results import markdown

SAMPLES = 96_000
# The input, the face model (None is the one that is tested on), the sensor, and clutter.
ROWS = [
    ("metric", "builtin", "kinect-v2", True),
    ("aligned", "builtin", "none", False),
    ("aligned", "builtin", "kinect-v2", False),
    ("aligned", "builtin", "kinect-v2", True),
    ("metric", None, "kinect-v2", True),
    ("aligned", None, "kinect-v2", True),
    ("aligned", None, "any", True),
]


def measure(model, share, real, **_):
    recipe = Recipe(ids=max(round(share * SAMPLES / 48), 2), expr=4, shard_size=3072)
    people, rows = max(min(round(2000 * share), 200), 2), []
    with tempfile.TemporaryDirectory() as folder:
        depthgen.render_dataset(Recipe(first_id=10**6, ids=people, expr=4), f"{folder}/test", model)
        for number, (scaling, source, sensor, clutter) in enumerate(ROWS):
            data = depthgen.open_dataset(recipe, source or model)
            settings = {"scaling": scaling, "sensor": sensor, "clutter": clutter, "epochs": 1}
            run = recognition.pretrain(data, f"{folder}/{number}", "quick", **settings)
            row = [
                "crop" if scaling == "metric" else scaling,
                data.model.name,
                sensor,
                "yes" if clutter else "no",
            ]
            row.append(recognition.evaluate(run, f"{folder}/test").rank1)
            if real:
                found = recognition.evaluate(run, real)
                row += [found.rank1, found.tar_at_far.get("0.01", "")]
            rows.append(row)
            print(*row, flush=True)
    head = ["Input", "Face model", "Sensor", "Clutter", "Rank-1, rendered"]
    return markdown(head + ["Rank-1, real", "TAR at FAR 1%, real"] * bool(real), rows)
