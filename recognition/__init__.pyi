from .checkpoint import RunInfo, info, load_recogniser
from .config import PRESETS, Backbone, Config, DataConfig, Inputs
from .distributed import World
from .evaluation.protocol import evaluate
from .fusion.schemes import SCHEMES
from .inference.enrolment import calibrate, enrol
from .inference.export import export
from .inference.gallery import Gallery
from .inference.identification import compare, detect, embed, identify
from .loading.batches import ShardBatches
from .models.recogniser import Description, Recogniser
from .results import (
    DEFAULT_FALSE_ACCEPT,
    DEFAULT_TOP,
    Comparison,
    Detections,
    Embeddings,
    Enrolment,
    Evaluation,
    Identification,
    Identifications,
    OpenSet,
    Rank1,
    Study,
)
from .studies import study_ablation, study_conditions, study_schemes
from .training.fused import fuse
from .training.jobs import finetune, pretrain
from .training.rebuild import rebuild

__all__ = [
    "DEFAULT_FALSE_ACCEPT",
    "DEFAULT_TOP",
    "PRESETS",
    "SCHEMES",
    "Backbone",
    "Comparison",
    "Config",
    "DataConfig",
    "Description",
    "Detections",
    "Embeddings",
    "Enrolment",
    "Evaluation",
    "Gallery",
    "Identification",
    "Identifications",
    "Inputs",
    "OpenSet",
    "Rank1",
    "Recogniser",
    "RunInfo",
    "ShardBatches",
    "Study",
    "World",
    "calibrate",
    "compare",
    "detect",
    "embed",
    "enrol",
    "evaluate",
    "export",
    "finetune",
    "fuse",
    "identify",
    "info",
    "load_recogniser",
    "pretrain",
    "rebuild",
    "study_ablation",
    "study_conditions",
    "study_schemes",
]
