"""The files in cluster/, as far as they can be checked with no cluster."""

import os
import runpy
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import kubernetes_validate
import yaml

from depthgen.cli.render import render
from depthgen.synthesis.recipe import OUTPUTS
from tests.support.commands import SCRIPTS_FIRST, complete, contents, count_shards

CLUSTER = Path(__file__).parents[2] / "cluster"


def test_the_ray_config_fits_rays_schema_and_its_commands_parse():
    from ray.autoscaler._private.util import prepare_config, validate_config
    from ray.scripts.scripts import start

    config = yaml.safe_load((CLUSTER / "ray.yaml").read_text())
    validate_config(prepare_config(dict(config)))
    assert "ssh_private_key" in config["auth"]
    for first, command in config["head_start_ray_commands"], config["worker_start_ray_commands"]:
        assert first == "ray stop"
        token, _, _, *arguments = shlex.split(command)
        assert token == "RAY_AUTH_MODE=token"
        assert start.make_context("start", arguments).params["dashboard_host"] in (
            "127.0.0.1",
            "localhost",
        )


def test_the_ray_jobs_pods_and_policy_fit_kubernetes_schemas():
    job, policy = yaml.safe_load_all((CLUSTER / "rayjob.yaml").read_text())
    cluster = job["spec"]["rayClusterSpec"]
    pods = [
        job["spec"]["submitterPodTemplate"],
        cluster["headGroupSpec"]["template"],
        cluster["workerGroupSpecs"][0]["template"],
    ]
    for document in policy, *({"apiVersion": "v1", "kind": "Pod", **pod} for pod in pods):
        kubernetes_validate.validate(document, "1.32", strict=True)
    assert all(
        pod["metadata"]["labels"] == policy["spec"]["podSelector"]["matchLabels"] for pod in pods
    )
    assert cluster["authOptions"] == {"mode": "token"}
    assert (
        render.make_context("render", shlex.split(job["spec"]["entrypoint"])[2:]).params["ids"]
        == 10000
    )


def test_rays_autoscaler_reads_the_ray_jobs_cluster():
    from ray.autoscaler._private.kuberay.autoscaling_config import (
        _derive_autoscaling_config_from_ray_cr as derive,
    )

    job, _ = yaml.safe_load_all((CLUSTER / "rayjob.yaml").read_text())
    cluster = {"metadata": {"name": "a", "namespace": "b"}, "spec": job["spec"]["rayClusterSpec"]}
    kinds = derive(cluster)["available_node_types"]
    assert [(one["resources"]["CPU"], one["resources"].get("GPU")) for one in kinds.values()] == [
        (0, None),
        (16, 1),
    ]


def test_the_workers_image_needs_nothing_that_it_leaves_out(tmp_path):
    left_out = runpy.run_path(CLUSTER / "worker_requirements.py")["LEFT_OUT"]
    listed = subprocess.check_output(
        [sys.executable, CLUSTER / "worker_requirements.py"], text=True
    )
    assert ("numba" in listed, "ray[" in listed, "torch" in listed) == (True, True, False)
    assert f'"anny=={version("anny")}"' in (CLUSTER / "Dockerfile").read_text()
    for name in left_out - {"anny"}:
        (tmp_path / f"{name}.py").write_text("raise ModuleNotFoundError(__name__)")
    without = {"env": {"PYTHONPATH": str(tmp_path)}, "cwd": tmp_path}
    outputs = f"--outputs={','.join(OUTPUTS)}"
    complete("render", "--ids=2", "--expr=1", "--views=2", "--scene=room", outputs, **without)
    complete("publish", "dataset", "published", **without)
    assert count_shards(tmp_path / "published") == 1


def test_a_slurm_task_sees_only_the_gpus_that_it_was_given(tmp_path):
    (fake := tmp_path / "depthgen").write_text('#!/bin/sh\necho "[${CUDA_VISIBLE_DEVICES-all}]"')
    fake.chmod(0o755)
    task = {f"SLURM_ARRAY_TASK_{key}": "1" for key in ("ID", "MIN", "COUNT")}
    task["PATH"] = f"{tmp_path}:{os.environ['PATH']}"
    for given, seen in ({}, b"[]\n"), ({"CUDA_VISIBLE_DEVICES": "3"}, b"[3]\n"):
        assert (
            subprocess.check_output(["bash", CLUSTER / "render.sbatch"], env=task | given) == seen
        )


def test_the_slurm_scripts_tasks_make_the_whole_dataset(job, reference, tmp_path):
    array = {"SLURM_ARRAY_TASK_MIN": "4", "SLURM_ARRAY_TASK_COUNT": "3"}
    array["PATH"] = SCRIPTS_FIRST
    for task in "645":
        assert not (tmp_path / "manifest.json").exists()
        environment = os.environ | array | {"SLURM_ARRAY_TASK_ID": task}
        subprocess.run(
            ["bash", CLUSTER / "render.sbatch", *job[1:], tmp_path], env=environment, check=True
        )
    assert contents(tmp_path) == reference
