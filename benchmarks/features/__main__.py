"""Times every feature, through the command and through Python, beside a peer or a floor.

    python -m benchmarks.features --model model2019_bfm.h5 --model ICT_FOLDER

A job's gap is its slower interface's time over a floor, or over a thirtieth of a peer's time.
A command is timed as a whole process, and a Python call without its imports. Memory is the resident
size of all of a job's processes, and counts shared pages in each.

A peer renders for 3 s and the stock reader takes 6,000 samples; their times are scaled to the job.
So are the floors that are networks. The plain port is Led3D layer for layer in float32, at batch
64. The GNM-sized and FLAME-sized models are ellipsoids with those models' counts of vertices and
modes. Ray's nodes, of one core each, and an S3 server that is held to 50 MB/s a connection
are on loopback and share the cores.
"""

import os
import tempfile
from pathlib import Path

import click

from benchmarks.features import arrays, cameras, learning, reading, rendering
from benchmarks.features.bench import Bench
from depthgen._runtime.cores import usable_cores
from tests.support.loopback import LOOPBACK_ONLY

GROUPS = rendering.GROUPS | reading.GROUPS | arrays.GROUPS | cameras.GROUPS | learning.GROUPS


@click.command(help=__doc__)
@click.option("--model", "models", multiple=True, help="Beside builtin. Most jobs use the first.")
@click.option("--only", type=click.Choice(list(GROUPS)), multiple=True, help="[default: all]")
@click.option("--seed", default=1, show_default=True, help="Another gives other faces.")
@click.option("--share", default=1.0, show_default=True, help="Of the people in the large inputs.")
def main(models, only, seed, share):
    os.environ.update(LOOPBACK_ONLY)
    for name in "RAY_ADDRESS", "DEPTHGEN_MODEL":
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), [*models, "builtin"], seed, share)
        for name in only or GROUPS:
            GROUPS[name](bench)
    print(f"{usable_cores()} cores\n\n{bench.table()}")


if __name__ == "__main__":
    main()
