import copy
import json
import os
import pickle
import shutil
import time
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from depthgen import DepthgenError, Preparation, Recipe, render_dataset
from recognition import ShardBatches
from recognition.config import Inputs
from recognition.loading.order import batch_bounds
from tests.support.commands import wait_until

RECIPE = Recipe(ids=53, expr=1, views=3, size=32, shard_size=24, first_id=100)
SMALL = Inputs(depth=Preparation(size=16))
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture(scope="module")
def dataset(toy, tmp_path_factory):
    render_dataset(RECIPE, folder := tmp_path_factory.mktemp("shards"), toy)
    return folder


def samples(batches):
    """Each batch as a list of fingerprints, one a sample."""
    return [
        [(int(label), x.numpy().tobytes()) for x, label in zip(*batch, strict=True)]
        for batch in batches
    ]


def flat(batches):
    return [sample for batch in batches for sample in batch]


def test_the_default_batch(dataset):
    batches = ShardBatches(dataset, batch_size=100, sensor="kinect-v2")
    (inputs, labels), (last, _) = DataLoader(batches, batch_size=None)
    assert (inputs.shape, inputs.dtype, labels.dtype, len(last)) == (
        (100, 4, 128, 128),
        torch.float32,
        torch.int64,
        59,
    )
    assert 100 <= labels.min() <= labels.max() <= 152
    assert (len(batches), batches.capture.clutter) == (2, True)


def test_steps_are_equal_and_cover_every_sample_once_for_any_shape():
    rng = np.random.default_rng(0)
    for _ in range(500):
        batch, ranks, lanes = rng.integers((2, 1, 1), (40, 9, 6)).tolist()
        count = max(int(rng.integers(0, 9)) * batch * ranks + int(rng.integers(-3, 4)), 2 * ranks)
        ranges = np.array([batch_bounds(count, batch, rank, ranks, lanes) for rank in range(ranks)])
        sizes = np.diff(ranges)[..., 0]
        assert sorted(
            place for first, last in ranges.reshape(-1, 2) for place in range(first, last)
        ) == list(range(count))
        assert (sizes[:, :-3] == batch).all()
        assert 2 <= sizes.min() <= sizes.max() <= max(batch, 4)


@pytest.mark.parametrize(("ranks", "workers"), [(1, 0), (1, 3), (2, 2), (9, 0)])
def test_every_sample_comes_once_with_equal_steps(dataset, monkeypatch, ranks, workers):
    everything, seen = set(flat(samples(ShardBatches(dataset, 500, inputs=SMALL)))), []
    monkeypatch.setenv("WORLD_SIZE", str(ranks))
    for rank in range(ranks):
        monkeypatch.setenv("RANK", str(rank))
        loader = DataLoader(ShardBatches(dataset, 8, inputs=SMALL), None, num_workers=workers)
        seen += (own := samples(loader))
        assert len(own) == len(loader) == -(-159 // (8 * ranks))
    assert sorted(flat(seen)) == sorted(everything)
    assert len(everything) == 159


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]
)
def test_each_epoch_has_a_new_order_that_the_seed_fixes(dataset, options):
    def two_epochs(seed):
        loader = DataLoader(ShardBatches(dataset, 16, inputs=SMALL, seed=seed), None, **options)
        return flat(samples(loader)), flat(samples(loader))

    first, second = two_epochs(0)
    assert first != second
    assert sorted(first) == sorted(second)
    assert two_epochs(0) == (first, second) != two_epochs(1)


@pytest.mark.parametrize("workers", [0, 2, 3])
def test_resuming_gives_the_same_remaining_batches_with_any_workers(dataset, workers):
    batches = ShardBatches(dataset, 16, "kinect-v2", inputs=SMALL)
    batches.set_epoch(4)
    whole = samples(DataLoader(batches, None, num_workers=2))
    batches.set_epoch(4, step=3, lanes=2)
    assert samples(DataLoader(batches, None, num_workers=workers)) == whole[3:]


def test_on_the_fly_samples_equal_the_shards(dataset, toy, toy_path, tmp_path):
    stored = samples(ShardBatches(dataset, 50, "mix", inputs=SMALL))
    assert samples(ShardBatches(RECIPE, 50, "mix", inputs=SMALL, model=toy)) == stored
    manifest = shutil.copy(dataset / "manifest.json", tmp_path)
    assert samples(ShardBatches(manifest, 50, "mix", inputs=SMALL, model=toy_path)) == stored


def test_batches_stream_from_s3(s3, dataset):
    s3.put(str(dataset), "bucket/training", recursive=True)
    assert samples(ShardBatches("s3://bucket/training", 50, inputs=SMALL)) == samples(
        ShardBatches(dataset, 50, inputs=SMALL)
    )


@pytest.mark.parametrize("workers", [0, 2])
def test_a_damaged_shard_stops_the_epoch_with_its_name(dataset, tmp_path, workers):
    shard = shutil.copytree(dataset, tmp_path / "a") / "000003.tar"
    shard.write_bytes(shard.read_bytes().replace(b'"view":1', b'"view":2', 1))
    with pytest.raises(DepthgenError, match=r"000003\.tar is altered"):
        list(DataLoader(ShardBatches(tmp_path / "a", 16, inputs=SMALL), None, num_workers=workers))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_a_batch_that_is_kept_is_never_written_over(paired, start):
    batches = ShardBatches(paired[0], 6, inputs=SMALL)
    kept, copies, files = [], [], set()
    for step, (inputs, _) in enumerate(
        DataLoader(batches, None, num_workers=1, multiprocessing_context=start)
    ):
        files.add(os.fstat(inputs.untyped_storage()._get_shared_fd()).st_ino)
        if step % 3 == 0:
            kept.append(inputs[1:, 0].numpy())  # only a view of a view is left
            copies.append(kept[-1].copy())
    assert np.array_equal(kept, copies)
    assert len(np.unique(copies, axis=0)) == 16
    assert len(files) < 30  # of 48, so the others' memory was used again


def small(dataset, size=8, **options):
    return ShardBatches(dataset, size, inputs=SMALL, **options)


def epoch(dataset, number, workers):
    (batches := small(dataset)).set_epoch(number, lanes=workers)
    return samples(batches)


@pytest.mark.parametrize("persistent", [False, True])
def test_set_epoch_leaves_a_pass_that_is_under_way_alone(dataset, persistent):
    batches = small(dataset)
    late = {"worker_init_fn": lambda worker: time.sleep(0.3 * worker)}
    loader = DataLoader(batches, None, num_workers=2, persistent_workers=persistent, **late)
    live = iter(loader)
    batches.set_epoch(7)
    assert samples(live) == epoch(dataset, 0, 2)
    assert samples(loader) == epoch(dataset, 7, 2)


def test_two_loaders_on_one_dataset_each_get_one_whole_epoch(dataset):
    batches = small(dataset)
    first, second = (
        iter(DataLoader(batches, None, num_workers=2, worker_init_fn=wait))
        for wait in (lambda n: time.sleep(0.3 * n), lambda n: time.sleep(0.3 - 0.3 * n))
    )
    assert sorted([samples(first), samples(second)]) == sorted(epoch(dataset, n, 2) for n in (0, 1))


def test_a_rank_that_peeks_at_a_batch_repeats_and_drops_nothing(dataset, monkeypatch):
    everything, seen = flat(samples(small(dataset))), []
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        batches = small(dataset)
        for _ in range(rank):
            next(iter(batches))
        seen += flat(samples(batches))
    assert sorted(seen) == sorted(everything)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_moves_through_the_epochs_on_its_own(dataset, duplicate):
    (batches := small(dataset)).set_epoch(3)
    loader = DataLoader(duplicate(batches), None, num_workers=2)
    for number in 3, 4:
        torch.manual_seed(0)  # which gives the workers the same seeds each time
        assert samples(loader) == epoch(dataset, number, 2)
    assert samples(batches) == epoch(dataset, 3, 1)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_state_resumes_where_it_was_taken(dataset, workers):
    batches, other = small(dataset, workers=workers), small(dataset, workers=3 - workers)
    samples(batches)
    live = iter(batches)
    samples(islice(live, 5))
    other.load_state_dict(json.loads(json.dumps(batches.state_dict())))
    assert samples(other) == samples(live) == epoch(dataset, 1, workers)[5:]
    other.load_state_dict(batches.state_dict())
    assert sorted(flat(samples(other))) == sorted(flat(epoch(dataset, 2, 1)))
    with pytest.raises(DepthgenError, match="batch_size 8, not 9"):
        small(dataset, 9).load_state_dict(batches.state_dict())


def test_through_a_dataloaders_workers_the_state_needs_the_steps(dataset):
    batches, other = small(dataset), small(dataset)
    live = iter(DataLoader(batches, None, num_workers=2))
    samples(islice(live, 3))
    with pytest.raises(DepthgenError, match="steps taken"):
        batches.state_dict()
    other.load_state_dict(batches.state_dict(3))
    assert samples(other) == samples(live)


def test_torchdatas_stateful_loader_resumes(dataset):
    from torchdata.stateful_dataloader import StatefulDataLoader

    loader, other = (StatefulDataLoader(small(dataset), None, num_workers=2) for _ in range(2))
    samples(loader)
    samples(islice(live := iter(loader), 3))
    other.load_state_dict(loader.state_dict())
    assert samples(other) == samples(live) == epoch(dataset, 1, 2)[3:]
    assert samples(other) == epoch(dataset, 2, 2)


def test_real_captures_are_served_too(index):
    batches = ShardBatches(index, 5, inputs=Preparation(size=32))
    (first, labels), (second, more) = batches
    assert (first.shape, len(second), batches.classes) == ((5, 4, 32, 32), 3, range(4))
    assert sorted([*labels.tolist(), *more.tolist()]) == [0, 0, 1, 1, 2, 2, 3, 3]


def test_workers_need_no_private_name_of_torch(dataset, monkeypatch):
    monkeypatch.setattr("recognition.loading.shared_memory._MAP_FILE", "gone")
    assert samples(small(dataset, workers=2)) == epoch(dataset, 0, 2)


@pytest.mark.parametrize(("scaling", "mm", "workers"), [("metric", 90, 1), ("aligned", 5, 0)])
def test_half_precision_rounds_by_less_than_the_shards_do(dataset, scaling, mm, workers):
    settings = {"sensor": "kinect-v2", "inputs": Preparation(size=32, scaling=scaling)}
    ((full, labels),) = ShardBatches(dataset, **settings)
    ((half, others),) = ShardBatches(dataset, dtype=torch.float16, workers=workers, **settings)
    assert (half.dtype, others.tolist()) == (torch.float16, labels.tolist())
    assert 0 < (half - full)[:, 0].abs().max() * mm < 0.05
    with pytest.raises(DepthgenError, match="precision"):
        ShardBatches(dataset, dtype=torch.bfloat16)


def test_the_next_shard_and_no_other_is_read_while_one_is_served(dataset, monkeypatch):
    from depthgen.dataset import reader

    read, plain = [], reader.read_shard
    monkeypatch.setattr(reader, "read_shard", lambda *given: read.append(given[1]) or plain(*given))
    batches = iter(ShardBatches(dataset, batch_size=2, inputs=SMALL))
    next(batches)
    wait_until(lambda: len(read) == 2, 30)
    next(batches)
    assert len(read) == 2
    list(batches)
    assert sorted(shard.name for shard in read) == [f"{n:06}.tar" for n in range(RECIPE.shards)]
