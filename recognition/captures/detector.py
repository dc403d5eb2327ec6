"""Finds the five landmarks in a photograph, with OpenCV's YuNet."""

import threading
from typing import Any

import numpy as np

from depthgen import DepthgenError, NoFaceError, aligned_landmarks
from depthgen.types import Float32Array, UInt8Array
from recognition.models.external import YUNET, fetch

ALIGNED = "none"
# YuNet was trained on faces of up to about 300 pixels, so a portrait is tried small first.
_LONGEST_SIDES = (320, 640, 1280)
_MIN_SCORE, _SURE, _BETTER = 0.6, 0.9, 0.02


def _unturned(points: Float32Array, size: Any, turns: int) -> Any:
    """Pixels of a picture that was turned anticlockwise, in the picture as it was."""
    for left in reversed(range(turns)):
        points = np.column_stack([size[left % 2] - 1 - points[:, 1], points[:, 0]])
    return points


class Detector:
    """`source` is an ONNX file, a hub name, or `none` for pictures that are already aligned."""

    def __init__(self, source: str | None = None) -> None:
        self._source = source or YUNET
        self._local = threading.local()

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Detector, (self._source,)

    def landmarks(self, rgb: UInt8Array) -> Float32Array:
        """(5, 2) of the largest face."""
        import cv2

        size = np.array(rgb.shape[1::-1])
        if self._source == ALIGNED:
            return aligned_landmarks(*size)
        network = self._network()
        for longest in _LONGEST_SIDES:
            shape = np.maximum(size * longest // size.max(), 1)
            small = cv2.resize(rgb, shape.tolist(), interpolation=cv2.INTER_AREA)[..., ::-1]
            score, found = 0.0, None
            for turns in range(4):  # it may be on its side, with nothing to say so
                turned = np.ascontiguousarray(np.rot90(small, turns))
                network.setInputSize(turned.shape[1::-1])
                faces = network.detect(turned)[1]
                if faces is None:
                    continue
                largest = faces[(faces[:, 2] * faces[:, 3]).argmax()]
                if largest[14] > score + _BETTER:
                    score, found = largest[14], _unturned(largest[4:14].reshape(5, 2), shape, turns)
                if score >= _SURE:
                    break
            if found is not None:
                return (found * size / shape).astype(np.float32)
        raise NoFaceError(
            "no face was found in its colour picture; give its landmarks in a capture index, or"
            f" --detector {ALIGNED} if the pictures are aligned crops"
        )

    def _network(self) -> Any:
        import cv2

        if not hasattr(self._local, "network"):
            path = fetch(self._source)
            try:
                self._local.network = cv2.FaceDetectorYN.create(
                    str(path), "", (320, 320), _MIN_SCORE
                )
            except cv2.error as error:
                raise DepthgenError(f"{self._source} is not a YuNet face detector") from error
        return self._local.network
