import pytest
import torch

import recognition
from depthgen import Recipe
from recognition import distributed


def test_loading_beside_the_steps_changes_no_weight_and_gives_the_threads_back(head, tmp_path):
    data, seen, weights = Recipe(ids=4, expr=2, views=3, shard_size=6), set(), []
    settings = {"model": head, "samples": 80, "batch_size": 8, "centres_from_portraits": False}
    distributed.device()  # whose first call sets the threads
    before = torch.get_num_threads()

    def watch(done, total, note):
        seen.update([torch.get_num_threads()] * bool(done))

    try:
        for threads in 1, 2:
            torch.set_num_threads(threads)
            run = recognition.pretrain(
                data, tmp_path / str(threads), "quick", progress=watch, **settings
            )
            assert (seen, torch.get_num_threads()) == ({1}, threads)
            weights.append(
                torch.cat([w.flatten() for w in recognition.load_recogniser(run).parameters()])
            )
    finally:
        torch.set_num_threads(before)
    assert weights[1].tolist() == pytest.approx(weights[0].tolist(), abs=1e-4)
