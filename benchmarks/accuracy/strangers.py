"""Rendered strangers who get a name, and then enrolled people who get their own, by default."""

import numpy as np
import torch

import depthgen
import recognition
from depthgen import Capture, Recipe
from recognition import distributed
from recognition.models.recogniser import Description, stack
from recognition.results import markdown

SIZES = (1, 10, 1000, 100_000)
PROBES, TRIALS = 2000, 20
TURNED = {
    "expr": 2,
    "views": 1,
    "random_poses": True,
    "max_yaw": 30,
    "max_pitch": 20,
    "max_roll": 10,
}


def embed(network, recipe, model, sensor):
    """Unit rows in the order of the people: of neutral faces, or of the others if it has any."""
    dataset = depthgen.open_dataset(recipe, model)

    def capture(shard):
        read, numbers = dataset.open_frames(shard), dataset.numbers(shard)
        places = np.flatnonzero(numbers[:, 1] == recipe.expr - 1)
        for few in np.array_split(places, -(-len(places) // 64) or 1) if len(places) else ():
            seed = recipe.expr * 10**9 + shard * 10**5 + int(few[0])
            yield numbers[few, 0], depthgen.simulate(read(few)[0], Capture(sensor), seed=seed)

    shards = depthgen.in_bursts(
        lambda shard: list(capture(shard)), range(recipe.shards), depthgen.usable_cores()
    )
    parts = (part for shard in shards for part in shard)
    return network.weigh(stack(network.extract(parts)))["depth"].embedding


def described(rows):
    return {"depth": Description(rows, torch.ones_like(rows[:, 0]))}


def measure(run, model, share, only, **_):
    network, rows = recognition.load_recogniser(run, distributed.device()), []
    sizes, count = (
        [size for size in SIZES if size <= max(share * SIZES[-1], 10)],
        max(min(round(PROBES * share * 100), PROBES), 10),
    )
    for sensor in only or ("none", *depthgen.SENSOR_NAMES):
        people = {"seed": 2025, "shard_size": 512}
        enrolled = embed(network, Recipe(ids=sizes[-1], expr=1, views=1, **people), model, sensor)
        own = embed(network, Recipe(ids=min(count, sizes[-1]), **TURNED, **people), model, sensor)
        others = embed(
            network, Recipe(ids=count, first_id=10**6, **TURNED, **people), model, sensor
        )
        cells = []
        for size in sizes:
            false, true = [], []
            for first in range(0, min(len(own), TRIALS * max(size, 10)), size):
                gallery, names = recognition.Gallery(network), list(map(str, range(size)))
                gallery.enrol(names, described(enrolled[first : first + size]))
                for found, probes in (false, others), (true, own[first : first + size]):
                    answers = gallery.decide(
                        described(probes), [""] * len(probes), 1, gallery.threshold()
                    )
                    pairs = enumerate(one.identity for one in answers)
                    found += [name == str(n) if found is true else bool(name) for n, name in pairs]
            cells.append(f"{np.mean(false):.2%}, {np.mean(true):.0%}")
        rows.append([sensor, *cells])
        print(*rows[-1], sep=" | ", flush=True)
    return markdown(["Sensor", *(f"Gallery of {size:,}" for size in sizes)], rows)
