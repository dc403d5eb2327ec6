import numpy as np
from PIL import Image


def write(path, content):
    """An array as a picture, or bytes or text as they are."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
