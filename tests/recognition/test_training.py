import hashlib
import os
import pickle
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_curve
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import recognition
from depthgen import DepthgenError, Recipe, open_dataset, render_dataset
from recognition import Config, checkpoint, info
from recognition.config import PRESETS
from recognition.evaluation.metrics import Tally
from recognition.training import loop
from recognition.training.board import Board
from recognition.training.step import Trainer
from tests.support.commands import complete, contents, start, wait_until
from tests.support.server import free_port

BRIEF = ("--preset=quick", "--epochs=2", "--batch-size=32")


def test_pretraining_learns_and_records_what_it_saw(ask, backbones, paired, tmp_path):
    strangers = tmp_path / "r.toml"
    strangers.write_text(
        "first_id = 99\nids = 30\nexpr = 3\nviews = 4\nmax_yaw = 30\nmax_pitch = 15"
    )
    unseen = ask("evaluate", backbones[0], strangers, "--baselines")
    facts = ask("evaluate", backbones[0], paired[0])
    header = checkpoint.read(backbones[0]).metadata
    assert unseen["overlapping_identities"] == 0
    assert unseen["rank1"] > unseen["baselines"]["untrained"] + 0.05
    assert (facts["overlapping_identities"], facts["probes"], facts["data"]) == (
        24,
        24 * 11,
        "synthetic",
    )
    assert (
        header.trained_on[0].manifest_sha256
        == hashlib.sha256((paired[0] / "manifest.json").read_bytes()).hexdigest()
    )
    assert (header.format_version, header.architecture.inputs.depth.scaling) == (2, "aligned")
    losses = [
        event.value
        for event in EventAccumulator(str(backbones[0])).Reload().Scalars("train/accuracy")
    ]
    assert losses[-1] > losses[0]


def test_evaluation_reports_subsets_poses_curves_and_overlap(run, ask, backbones, paired, tmp_path):
    facts = ask("evaluate", backbones[0], paired[1], "--plots", tmp_path)
    assert facts["overlapping_identities"] == 0
    for groups in facts["subsets"].values(), facts["poses"].values():
        assert sum(one["rank1"] * one["probes"] for one in groups) == pytest.approx(
            facts["rank1"] * 88
        )
    assert (facts["cmc"][0], facts["cmc"][-1]) == (facts["rank1"], 1)
    assert set(contents(tmp_path)) == {"cmc.png", "roc.png"}
    assert "24 test identities overlap" in run("evaluate", backbones[0], paired[0]).stderr


def test_ranks_and_accept_rates_match_a_direct_count():
    rng, tally = np.random.default_rng(0), Tally()
    truth = rng.integers(0, 30, 500)
    scores = rng.normal(0, 0.15, (500, 30)) + 0.3 * (is_own := np.eye(30, dtype=bool)[truth])
    for part in np.split(np.arange(500), 5):
        tally.add(torch.tensor(scores[part]), torch.tensor(truth[part]))
    false, true, _ = roc_curve(is_own.ravel(), scores.ravel())
    assert tally.cmc()[4] == (np.argsort(-scores)[:, :5] == truth[:, None]).any(1).mean()
    assert tally.verification()[0]["0.01"] == pytest.approx(true[false <= 0.01].max(), abs=0.005)
    assert list(tally.verification()[0]) == ["0.1", "0.01", "0.001"]  # of 14,500 pairs
    (tied := Tally()).add(torch.zeros(4, 30), torch.zeros(4, dtype=torch.long))
    assert tied.cmc()[0] == 0


def test_the_paper_preset_is_the_papers(run, paired, tmp_path):
    run("pretrain", paired[0], "--preset=paper", "--batch-size=4", "--samples=8", "--out", tmp_path)
    training, design = Config(**PRESETS["paper"].pretraining["depth"]), info(tmp_path).architecture
    assert (training.optimiser, training.learning_rate, training.batch_size, training.epochs) == (
        "adam",
        0.0003,
        384,
        2,
    )
    assert (design.inputs.depth.size, design.backbones["depth"].width) == (128, 1)


def test_a_run_that_dies_inside_an_epoch_resumes_to_the_same_weights(
    run, paired, tmp_path, monkeypatch
):
    seen, step = [], Trainer.step

    def watched(self, batch, labels, progress):
        if len(seen) == 18 + 12:
            seen.append(None)
            raise SystemExit(9)
        seen.append(batch["depth"].sum().item())
        return step(self, batch, labels, progress)

    monkeypatch.setattr(Trainer, "step", watched)
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    run("pretrain", paired[0], *BRIEF, "--out", tmp_path / "whole")
    run("pretrain", paired[0], *BRIEF, "--out", tmp_path / "cut", status=9)
    assert (
        "unfinished, at step 12 of 18"
        in run("export", tmp_path / "cut", "--out", tmp_path / "a.onnx", status=1).output
    )
    assert (
        "Resuming at step 12"
        in run("pretrain", paired[0], *BRIEF, "--out", tmp_path / "cut").stderr
    )
    assert seen[:18] == seen[18:30] + seen[31:]
    whole, cut = (checkpoint.read(tmp_path / name).tensors for name in ("whole", "cut"))
    assert all(torch.equal(whole[name], cut[name]) for name in whole)


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 0), (signal.SIGTERM, 2)])
def test_a_signal_to_the_group_saves_the_step_that_it_reached(paired, tmp_path, number, workers):
    child = start(
        "pretrain",
        paired[0],
        *BRIEF,
        "--epochs=999",
        "--out",
        tmp_path,
        "--workers",
        workers,
        package="recognition",
        start_new_session=True,
    )
    while "samples" not in (line := child.stdout.readline()):
        assert line
    os.killpg(child.pid, number)
    wait_until(lambda: child.poll() is not None)
    assert child.returncode == 130, child.communicate()[0]
    assert info(tmp_path).step >= 20


def test_another_job_in_the_same_folder_is_refused(run, backbones, paired):
    before = contents(backbones[0])
    command = ("pretrain", "--preset=quick", "--epochs=8", "--batch-size=32", "--out", backbones[0])
    assert "already trained" in run(*command, paired[0]).output
    assert (
        "sensor kinect-v2, not none" in run(*command, paired[0], "--sensor=none", status=1).output
    )
    assert "other data" in run(*command, paired[1], status=1).output
    assert contents(backbones[0]) == before


def test_a_job_that_began_meanwhile_is_not_written_over(
    run, backbones, paired, tmp_path, monkeypatch
):
    def rival(*_):
        shutil.copy(backbones[0] / checkpoint.CHECKPOINT, tmp_path)

    monkeypatch.setattr(Trainer, "place_centres", rival)
    assert "different run" in run("pretrain", paired[0], *BRIEF, "--out", tmp_path, status=1).output
    assert contents(tmp_path).items() < contents(backbones[0]).items()


@pytest.mark.parametrize("shard_size", [1000, 27])
def test_two_ranks_finish_with_one_shard_and_with_uneven_ones(toy, tmp_path, shard_size):
    render_dataset(
        Recipe(ids=11, expr=1, views=3, size=32, shard_size=shard_size), tmp_path / "data", toy
    )
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    command = [
        "-m",
        "recognition",
        "pretrain",
        tmp_path / "data",
        *BRIEF,
        "--batch-size=16",
        "--out",
        tmp_path / "run",
    ]
    done = subprocess.run(
        [*torchrun, *command], capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    header = checkpoint.read(tmp_path / "run").metadata
    assert (header.position.step, header.ranks, done.stdout.count("is trained")) == (6, 2, 1)


def test_pretraining_on_a_recipe_needs_no_disk(run, ask, tmp_path):
    (tmp_path / "r.toml").write_text("ids = 6\nexpr = 2\nviews = 3")
    run("pretrain", tmp_path / "r.toml", *BRIEF, "--scaling=led3d", "--out", tmp_path / "run")
    assert ask("evaluate", tmp_path / "run", tmp_path / "r.toml")["overlapping_identities"] == 6
    assert not list(tmp_path.rglob("*.tar"))


def test_finetuning_uses_only_the_training_rows(run, backbones, index, tmp_path):
    def weights(name):
        run(
            "finetune",
            backbones[0],
            index,
            "--epochs=2",
            "--batch-size=4",
            "--out",
            tmp_path / name,
        )
        return checkpoint.read(tmp_path / name).tensors

    first, rows = weights("all"), [row.split(",") for row in index.read_text().splitlines()]
    index.write_text("\n".join(",".join(row) for row in rows if row[3] in ("role", "train")))
    assert info(tmp_path / "all").steps == 4
    assert all(map(torch.equal, first.values(), weights("train").values()))


def test_other_images_of_the_same_people_are_another_run(run, backbones, index, tmp_path):
    command = ("finetune", backbones[0], index, "--epochs=1", "--out", tmp_path / "run")
    run(*command)
    moved = shutil.copytree(tmp_path / "files", tmp_path / "moved/files").with_name("list.csv")
    assert "already trained" in run(*command[:2], shutil.copy(index, moved), *command[3:]).output
    shutil.copy(tmp_path / "files/00000024_001_000.png", tmp_path / "files/00000024_002_000.png")
    assert "other data" in run(*command, status=1).output


def test_only_the_account_that_trained_can_test_for_a_name(ask, backbones, index, tmp_path):
    ask("finetune", backbones[0], index, "--epochs=1", "--out", out := tmp_path / "run")
    everything = b"".join(path.read_bytes() for path in out.iterdir())
    for name in "Zoë", "Ann Lee":
        assert name.encode() not in everything
        assert hashlib.sha256(name.encode()).hexdigest()[:12].encode() not in everything
    assert str(tmp_path).encode() not in everything
    assert ask("evaluate", out, index)["overlapping_identities"] == 4
    stranger = {"env": {"XDG_DATA_HOME": str(tmp_path / "theirs")}, "package": "recognition"}
    assert '"overlapping_identities": null' in complete(
        "evaluate", out, index, "--json", **stranger
    )


def test_a_batch_of_two_on_nine_samples_trains(tmp_path):
    data = Recipe(ids=3, expr=1, views=3, size=32)
    assert recognition.pretrain(data, tmp_path, "quick", batch_size=2, epochs=1).steps == 4


def test_many_people_take_sparse_steps_and_resume_and_too_many_are_refused(
    toy, tmp_path, monkeypatch
):
    monkeypatch.setattr("recognition.training.step._DENSE_CLASSES", 20)
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(loop, "_LOG_EVERY", 1)
    monkeypatch.setattr("recognition.training.centres._SAY_EVERY_S", 0)
    said = []
    monkeypatch.setattr("recognition.training.centres.announce", lambda *words: said.append(words))
    data = Recipe(ids=60, expr=1, views=1, size=32)
    settings = {"model": toy, "batch_size": 8, "samples": 64, "max_classes": 16}

    def stop_halfway(done, total, note):
        if (done, total) == (32, 64):
            raise SystemExit

    recognition.pretrain(data, tmp_path / "whole", **settings)
    with pytest.raises(SystemExit):
        recognition.pretrain(data, tmp_path / "cut", progress=stop_halfway, **settings)
    moments = checkpoint.read(tmp_path / "cut", finished=False).part("optimiser.")
    (touched,) = [
        x.any(1).sum()
        for name, x in moments.items()
        if x.shape == (60, 128) and name.endswith("_sq")
    ]
    assert (said[0][1:], 16 <= touched < 60) == (("60", "60"), True)
    recognition.pretrain(data, tmp_path / "cut", **settings)
    whole, cut = (checkpoint.read(tmp_path / name).tensors for name in ("whole", "cut"))
    assert all(torch.allclose(whole[name], cut[name], atol=1e-5) for name in whole)
    with pytest.raises(DepthgenError, match="training takes 2,000,000"):
        recognition.pretrain(Recipe(ids=3_000_000, expr=1), tmp_path / "more")


def test_ranks_stop_at_one_step_when_one_is_signalled(paired, tmp_path):
    world = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    command = ("pretrain", paired[0], *BRIEF, "--epochs=999", "--out", tmp_path)
    ranks = [start(*command, package="recognition", env=world | {"RANK": n}) for n in "01"]
    try:
        while "loss" not in (line := ranks[0].stdout.readline()):
            assert line
        ranks[1].terminate()
        assert [rank.wait(120) for rank in ranks] == [130, 130]
    finally:
        for rank in ranks:
            rank.kill()
            rank.communicate()
    assert info(tmp_path).step >= 20


def test_a_bad_checkpoint_is_refused_and_runs_no_code(run, backbones, paired, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    file = shutil.copytree(backbones[0], tmp_path / "run") / checkpoint.CHECKPOINT
    whole = file.read_bytes()
    cases = {
        whole[:-100]: "cut short",
        pickle.dumps(Trap()): "not a checkpoint",
        whole.replace(b'format_version\\":2', b'format_version\\":3'): "newer depthgen",
        whole.replace(b'width\\":0.75', b'width\\":0.65'): "do not fit",
    }
    for content, cause in cases.items():
        file.write_bytes(content)
        assert cause in run("evaluate", tmp_path / "run", paired[1], status=1).output
    assert not (tmp_path / "ran").exists()


def test_tensorboard_hides_what_a_resumed_run_logs_again(tmp_path):
    for steps, loss in ((1, 2, 3), 5.0), ((2, 3, 4), 1.0):
        board = Board(tmp_path, steps[0])
        for step in steps:
            board.add(step, {"train/loss": loss})
    found = EventAccumulator(str(tmp_path)).Reload().Scalars("train/loss")
    assert [(one.step, one.value) for one in found] == [(1, 5), (2, 1), (3, 1), (4, 1)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_under_the_events_is_a_clear_error(tmp_path):
    board = Board(tmp_path, 1)
    (path,) = tmp_path.iterdir()
    path.unlink()
    path.symlink_to("/dev/full")
    with pytest.raises(DepthgenError, match="No space left"):
        board.add(1, {"loss": 1.0})


def test_many_faces_are_described_as_each_is_alone(backbones, paired):
    network = checkpoint.load_recogniser(backbones[0])
    frames = open_dataset(paired[0]).frames(range(70))
    together = network.describe(frames)["depth"].embedding
    assert together.shape == (70, 128)
    assert torch.allclose(
        together[67], network.describe(frames[67:68])["depth"].embedding[0], atol=1e-4
    )
