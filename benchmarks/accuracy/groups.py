"""The built-in head's people through a Kinect v2, by the sliders that made them."""

import numpy as np

import depthgen
import recognition
from depthgen import Recipe
from depthgen.faces.population import ARCHETYPES
from depthgen.synthesis.sampler import Sampler
from recognition.results import markdown


def measure(run, share, **_):
    shape = {"expr": 2, "views": 4, "max_yaw": 56, "max_pitch": 20}
    recipe = Recipe(ids=max(round(1200 * share), 12), seed=2026, **shape)
    model = depthgen.load_model("builtin")
    dataset, people = depthgen.open_dataset(recipe, model), np.arange(recipe.ids)
    blend = Sampler(recipe, model).coefficients(np.column_stack([people, 0 * people]))

    def share_of(word):
        return sum(blend[:, n] for n, name in enumerate(ARCHETYPES) if word in name.split("-"))

    ancestries = ["african", "asian", "caucasian"]
    main, years = np.argmax(list(map(share_of, ancestries)), 0), 25 + 65 * share_of("old")
    groups = {
        "All": people >= 0,
        "Female": share_of("female") > 0.5,
        "Male": share_of("male") > 0.5,
    }
    groups |= {
        "25 to 40 years": years < 40,
        "40 to 60": abs(years - 50) <= 10,
        "Over 60": years > 60,
    }
    groups |= {f"Mostly {name.capitalize()}": main == n for n, name in enumerate(ancestries)}

    numbers = np.vstack([dataset.numbers(shard) for shard in range(recipe.shards)])
    rows, is_gallery = recognition.embed(run, dataset).embeddings, ~numbers[:, 1:].any(1)
    scores = rows[~is_gallery] @ rows[is_gallery][np.argsort(numbers[is_gallery, 0])].T
    truth = numbers[~is_gallery, 0]
    is_same = truth[:, None] == people
    threshold, table = np.quantile(scores[~is_same], 0.999), []
    for name, members in groups.items():
        if members.sum() > 1:
            probes = members[truth]
            within = scores[probes][~is_same[probes] & members]
            rates = scores[probes].argmax(1) == truth[probes], scores[is_same][probes] >= threshold
            table.append(
                [
                    name,
                    int(members.sum()),
                    *(float(np.mean(x)) for x in rates),
                    f"{np.mean(within >= threshold):.2%}",
                ]
            )
    return markdown(
        ["Group", "People", "Rank-1", "True accepts", "False accepts within the group"], table
    )
