"""Training, evaluation and fusion. A floor is the networks' arithmetic on inputs that are ready."""

from functools import partial

import numpy as np
from PIL import Image

import depthgen
from benchmarks.features.bench import Against, importing
from benchmarks.features.reading import dataset
from benchmarks.timing import call, command

BATCH, CLASSES = 64, 1000
run = partial(command, "recognition")


def repeated(work, count, times):
    """Runs it once to warm up, and is charged for `count` runs on the strength of `times`."""
    work()
    return lambda: len([work() for _ in range(times)]) / count


def plain_steps(count):
    import torch

    from benchmarks.features.plain_led3d import PlainLed3D

    x = torch.randn(BATCH, 4, 128, 128)
    labels = torch.randint(CLASSES, (BATCH,))
    network = PlainLed3D(CLASSES)
    optimiser = torch.optim.Adam(network.parameters())

    def step():
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(x), labels).backward()
        optimiser.step()

    return repeated(step, count, 3)


def steps(preset, batch, classes, count, times):
    import torch

    from depthgen._runtime.process import keep_freed_memory
    from recognition.config import PRESETS, Architecture, Config
    from recognition.models.recogniser import Recogniser
    from recognition.training.step import Trainer

    keep_freed_memory()  # as the command does
    config = Config(**PRESETS[preset].for_pretraining("depth", None))
    backbone = config.backbone
    preparation = depthgen.Preparation(size=backbone.size, scaling=config.scaling)
    architecture = Architecture.single(backbone, preparation)
    learner = Trainer(Recogniser(architecture), classes, config)
    x, labels = torch.randn(batch, 4, *[backbone.size] * 2), torch.randint(classes, (batch,))
    return repeated(lambda: learner.step({"depth": x}, labels, 0.5), count, times)


def forward(folder, faces):
    import torch

    from depthgen._runtime.process import keep_freed_memory
    from recognition import load_recogniser
    from recognition.distributed import device, mixed_precision
    from recognition.models.recogniser import input_shapes

    keep_freed_memory()
    network = load_recogniser(folder)
    batch = {
        name: torch.rand(s) for name, s in input_shapes(network.architecture.inputs, BATCH).items()
    }

    def features():
        with torch.no_grad(), mixed_precision(device()):
            network.features(batch)

    return repeated(features, faces / BATCH, 30)


def describe(folder, data):
    from recognition import load_recogniser

    network, source = load_recogniser(folder), depthgen.open_dataset(data)
    parts = [frames for frames, _ in source.portraits()]
    network.describe(parts[0])
    return lambda: [network.describe(frames) for frames in parts]


def backbone(bench, modality):
    """Barely trained, which takes as long to run as any other."""
    data, _ = dataset(bench, "pairs", ids=150, expr=3, outputs="rgb")
    options = ("--preset=quick", f"--input={modality}", "--samples=256")
    run("pretrain", data, *options, "--out", bench.folder / modality)
    return bench.folder / modality


def step(bench):
    for name, held in ("", {}), (", held to AVX2", {"ONEDNN_MAX_CPU_ISA": "AVX2"}):
        plain = Against("A plain port", call(plain_steps, 10, environment=held).seconds, True)
        ours = call(steps, "paper", BATCH, CLASSES, 10, 10, environment=held)
        bench.add(f"Ten steps of the full Led3D{name}", plain, python=ours)


def training(bench):
    backbone(bench, "depth")
    (data, _), out = dataset(bench, "people", ids=2000, expr=2), bench.folder / "trained"
    for preset, batch, count in ("quick", 128, 2), ("quick", 128, 400), ("paper", 384, 10):
        options = (f"--preset={preset}", f"--samples={batch * count}")
        took = run("pretrain", data, *options, "--out", out / f"{preset}-{count}")
        floor = call(steps, preset, batch, 2000, count, 40 if preset == "quick" else 2)
        job = f"`pretrain`, {count} steps of `{preset}`"
        bench.add(job, with_torch("The steps", floor), took)


def with_torch(name, took):
    return importing("torch", name, took.seconds)


def evaluation(bench):
    network = backbone(bench, "depth")
    for ids in 30, 10_000:
        data, _ = dataset(bench, f"gallery-{ids}", ids=ids, expr=1, views=3, first_id=1000)
        people = depthgen.open_dataset(data).recipe.ids
        floor = with_torch("The network", call(forward, network, 3 * people))
        job = f"`evaluate` {2 * people:,} probes, gallery of {people:,}"
        bench.add(job, floor, run("evaluate", network, data))
    floor = Against("The network", call(forward, network, people).seconds)
    bench.add(f"`describe` {people:,} faces", floor, python=call(describe, network, data))

    probe = next(iter(depthgen.open_dataset(data))).depth_mm
    Image.fromarray(np.rint(probe).astype(np.uint16)).save(picture := bench.folder / "probe.png")
    asking = ("--focal-px=380", picture)
    run("identify", network, bench.folder / "gallery-30", *asking)
    floor = with_torch("The network", floor)
    bench.add(
        f"`identify` one face among {people:,}", floor, run("identify", network, data, *asking)
    )
    exported = run("export", network, "--out", bench.folder / "network.onnx")
    bench.add("`export`", importing("torch._dynamo, onnxscript"), exported)


def fusion(bench):
    parts = [f"--{name}-model={backbone(bench, name)}" for name in ("depth", "rgb")]
    data, count = dataset(bench, "more-pairs", ids=300, expr=3, outputs="rgb", first_id=1000)
    out, faces = bench.folder / "fused", len(depthgen.open_dataset(data))
    took = run("fuse", "train", data, *parts, "--out", out)
    bench.add(
        f"`fuse train` on {count}", with_torch("The networks", call(forward, out, 2 * faces)), took
    )
    took = run("fuse", "evaluate", out, data)
    bench.add(
        f"`fuse evaluate` on {count}", with_torch("The networks", call(forward, out, faces)), took
    )


GROUPS = {f.__name__: f for f in (step, training, evaluation, fusion)}
