from ._runtime.cores import in_bursts, usable_cores
from ._runtime.files import Output, hash_file, local_path, write_file
from ._runtime.process import deferred_interrupts, keep_freed_memory
from ._runtime.settings import Settings, explain, read_toml
from .dataset.combined import Datasets, interleave, is_recipe, open_dataset, renumber_people
from .dataset.manifest import Manifest
from .dataset.pictures import draw_faces
from .dataset.reader import Dataset, People
from .dataset.recipe_file import is_dataset, read_recipe
from .dataset.sample import Sample, decode_depth
from .errors import DepthgenError, NoFaceError
from .faces.load import load_model
from .faces.meshes import SCAN_SUFFIXES, read_scan
from .faces.model import FaceModel
from .publish.preview import write_preview
from .publish.report import write_report
from .publish.upload import Publication, publish_dataset
from .render.backends import check_backends
from .run.estimate import Estimate
from .run.frame_files import write_frames
from .run.inspection import DatasetInfo, Verification, dataset_info, verify_dataset, write_mesh
from .run.job import dry_run, render_dataset
from .run.options import BACKENDS, RunOptions
from .run.sensor_fit import SensorFit, fit_sensor
from .sensing.files import DEPTH_SUFFIXES, PICTURE_SUFFIXES, holds_depth, read_depth, read_picture
from .sensing.finding import Face, Finder
from .sensing.frames import Colour, Depth, Frames
from .sensing.locating import find_faces
from .sensing.photo import align_colour, aligned_landmarks
from .sensing.preparation import DEPTH_CHANNELS, prepare
from .sensing.scan import RawDepth, render_scan
from .sensing.scan_search import view_scan
from .sensing.sensors import (
    DEFAULT_FOCAL_PX,
    DEFAULT_SENSOR,
    SENSOR_NAMES,
    Sensor,
    load_sensor,
    write_sensor,
)
from .sensing.settings import Capture, Preparation
from .sensing.simulation import misplace, simulate
from .sensing.template import Template
from .sensing.unwrap import ALIGNED_HEIGHT_MM
from .sensing.windows import Windows
from .storage import shown_location
from .storage.hub import HubFile, download
from .synthesis.direct import Rendering, render_faces
from .synthesis.mean_face import make_template
from .synthesis.recipe import Camera, Recipe

__version__: str

__all__ = [
    "ALIGNED_HEIGHT_MM",
    "BACKENDS",
    "DEFAULT_FOCAL_PX",
    "DEFAULT_SENSOR",
    "DEPTH_CHANNELS",
    "DEPTH_SUFFIXES",
    "PICTURE_SUFFIXES",
    "SCAN_SUFFIXES",
    "SENSOR_NAMES",
    "Camera",
    "Capture",
    "Colour",
    "Dataset",
    "DatasetInfo",
    "Datasets",
    "Depth",
    "DepthgenError",
    "Estimate",
    "Face",
    "FaceModel",
    "Finder",
    "Frames",
    "HubFile",
    "Manifest",
    "NoFaceError",
    "Output",
    "People",
    "Preparation",
    "Publication",
    "RawDepth",
    "Recipe",
    "Rendering",
    "RunOptions",
    "Sample",
    "Sensor",
    "SensorFit",
    "Settings",
    "Template",
    "Verification",
    "Windows",
    "align_colour",
    "aligned_landmarks",
    "check_backends",
    "dataset_info",
    "decode_depth",
    "deferred_interrupts",
    "download",
    "draw_faces",
    "dry_run",
    "explain",
    "find_faces",
    "fit_sensor",
    "hash_file",
    "holds_depth",
    "in_bursts",
    "interleave",
    "is_dataset",
    "is_recipe",
    "keep_freed_memory",
    "load_model",
    "load_sensor",
    "local_path",
    "make_template",
    "misplace",
    "open_dataset",
    "prepare",
    "publish_dataset",
    "read_depth",
    "read_picture",
    "read_recipe",
    "read_scan",
    "read_toml",
    "render_dataset",
    "render_faces",
    "render_scan",
    "renumber_people",
    "shown_location",
    "simulate",
    "usable_cores",
    "verify_dataset",
    "view_scan",
    "write_file",
    "write_frames",
    "write_mesh",
    "write_preview",
    "write_report",
    "write_sensor",
]
