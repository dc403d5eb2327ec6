"""Tries every back end on this machine."""

import os

from depthgen.errors import BackendError
from depthgen.render.cpu import CpuRenderer
from depthgen.render.egl import advice
from depthgen.render.egl.probe import try_devices
from depthgen.render.report import Report
from depthgen.render.selfcheck import self_check


def examine() -> list[Report]:
    """A report for the CPU, then one for each EGL device, or for why there is no GPU."""
    reports = [self_check(CpuRenderer, timed=True)]
    try:
        trials = try_devices(os.environ.get("CUDA_VISIBLE_DEVICES"), software=True, timed=True)
    except BackendError as error:
        return [*reports, Report("egl", "none", problem=str(error))]
    if all(trial.device.software for trial in trials):
        hidden = advice.gpu_files() and "CUDA_VISIBLE_DEVICES" in os.environ
        hint = "CUDA_VISIBLE_DEVICES is set; if it does name a GPU, then " if hidden else ""
        reports.append(Report("egl", "GPU", problem=hint + advice.no_device()))
    return reports + [trial.report for trial in trials]
