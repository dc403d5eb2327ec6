"""Where networks run: the ranks, the device, its precision and its threads."""

import gc
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import torch
from torch import distributed

from depthgen import DepthgenError, usable_cores

_DEVICE_FILES = Path("/dev")


class World(NamedTuple):
    """This process's place among the ranks that torchrun started."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1  # ranks on this machine

    @classmethod
    def current(cls) -> "World":
        names = "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"
        world = cls(*(int(os.environ.get(n, x)) for n, x in zip(names, cls(), strict=True)))
        if distributed.is_initialized():
            return world._replace(rank=distributed.get_rank(), size=distributed.get_world_size())
        if world.rank >= world.size:
            raise DepthgenError(f"RANK is {world.rank}, but WORLD_SIZE is {world.size}. Unset it.")
        return world

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    @property
    def cores(self) -> int:
        return max(usable_cores() // self.local_size, 1)


def device() -> torch.device:
    """The one to use. The first call also sets up torch's threads."""
    _set_up_threads()
    if torch.cuda.is_available():
        return torch.device("cuda", World.current().local_rank)
    return torch.device("cpu")


def refuse_an_unusable_gpu() -> None:
    """A CUDA build of torch that finds no GPU on a machine that has one needs a newer driver."""
    is_hidden = "CUDA_VISIBLE_DEVICES" in os.environ and not re.match(
        r"\d|GPU|MIG", os.environ["CUDA_VISIBLE_DEVICES"]
    )
    if torch.version.cuda and not is_hidden and any(_DEVICE_FILES.glob("nvidia[0-9]*")):
        raise DepthgenError(
            f"This machine has an NVIDIA GPU that this torch, built for CUDA {torch.version.cuda},"
            " cannot use. CUDA 13 needs driver 580 or later: update it, or install torch for an"
            " older CUDA. To train on the CPU, give --preset quick."
        )


@cache
def _set_up_threads() -> None:
    # torch knows nothing of cgroup quotas, and torchrun would leave each rank one thread.
    world = World.current()
    threads = world.cores if world.local_size > 1 else min(world.cores, torch.get_num_threads())
    torch.set_num_threads(threads)
    if threads < 2 or not hasattr(os, "sched_getaffinity"):
        return

    # GNU OpenMP spins while it waits, which makes a step ten times slower on a busy machine. Its
    # OMP_WAIT_POLICY is read only when torch is imported, but it also stops spinning once it has
    # more threads than there are CPUs. So it is given some that sleep for ever.
    def sleep_with_a_team(started: threading.Event) -> None:
        torch.ones(threads << 16).sum()
        started.set()
        threading.Event().wait()

    for _ in range((os.cpu_count() or 1) // (threads - 1)):
        started = threading.Event()
        threading.Thread(target=sleep_with_a_team, args=[started], daemon=True).start()
        started.wait()


def half_precision(on: torch.device) -> torch.dtype | None:
    """The 16-bit type that is quicker than float32 here. Emulated ones are far slower."""
    if on.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    has = torch.cpu.get_capabilities()
    is_native = any(has.get(feature) for feature in ("avx512_bf16", "amx_bf16"))
    # oneDNN may be held to an older instruction set, which only a private name tells.
    is_allowed = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    return torch.bfloat16 if is_native and is_allowed() else None


def mixed_precision(on: torch.device, enabled: bool = True) -> AbstractContextManager[object]:
    dtype = half_precision(on) if enabled else None
    return torch.autocast(on.type, dtype, enabled=dtype is not None)


@contextmanager
def process_group() -> Iterator[None]:
    """Joins the other ranks, under torchrun. On leaving, it waits for them."""
    is_own = World.current().size > 1 and not distributed.is_initialized()
    if is_own:
        if "MASTER_ADDR" not in os.environ:
            raise DepthgenError("WORLD_SIZE is set, but torchrun did not start this. Unset it.")
        if device().type == "cuda":
            torch.cuda.set_device(device())
        # torch imports this on first use, and it then keeps hold of any group that exists. Such a
        # group's threads outlive the interpreter, and now and then abort the process as it ends.
        with suppress(ImportError):
            import_module("torch._dynamo")
        distributed.init_process_group("nccl" if device().type == "cuda" else "gloo")
    try:
        yield
        if distributed.is_initialized():
            distributed.barrier()
    finally:
        if is_own:
            gc.collect()
            distributed.destroy_process_group()


def vote() -> Callable[[bool], bool]:
    """A function that every rank calls, and that tells each whether any gave it True."""
    if not distributed.is_initialized():
        return bool
    # On the CPU, so that it does not wait for the GPU's queue.
    group = None if distributed.get_backend() == "gloo" else distributed.new_group(backend="gloo")

    def any_rank(flag: bool) -> bool:
        distributed.all_reduce(count := torch.tensor(int(flag)), group=group)
        return bool(count)

    return any_rank
