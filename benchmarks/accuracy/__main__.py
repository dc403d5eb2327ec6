"""Measures how well faces are found, recognised and told from strangers, and how quickly.

python -m benchmarks.accuracy finding groups --model ict
"""

import click

from benchmarks.accuracy import finding, groups, latency, steps, strangers

PARTS = {
    part.__name__.rpartition(".")[2]: part for part in (finding, groups, latency, steps, strangers)
}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, required=True, type=click.Choice(list(PARTS)))
@click.option("--run", default="pretrained", show_default=True)
@click.option("--model", default="ict", show_default=True, help="Behind the people to test on.")
@click.option("--share", default=1.0, show_default=True, help="Of the usual counts.")
@click.option("--real", help="For steps: a capture index to test on too.")
@click.option("--only", multiple=True, help="For finding and strangers: a sensor, or none.")
def main(parts, **options):
    for name in parts:
        print(f"\n{PARTS[name].__doc__}\n")
        print(PARTS[name].measure(**options), flush=True)


if __name__ == "__main__":
    main()
