"""The names of the modalities and the fusion schemes."""

DEPTH, RGB, JOINT = "depth", "rgb", "joint"
SINGLE, ACW, SCORE, HYBRID = "single", "acw", "score", "hybrid"
SIGNAL_OPS = ("max", "sum", "mean", "concat4", "concat6")
FEATURE_OPS = ("max", "sum", "mean", "concat")
SCHEMES = (
    *(ACW, SCORE, HYBRID),
    *(f"signal-{op}" for op in SIGNAL_OPS),
    *(f"feature-{op}" for op in FEATURE_OPS),
)
