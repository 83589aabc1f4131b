"""The large, wide sets: Fashion-MNIST, SIFT descriptors and token embeddings.

``python -m benchmarks.large SOURCE...`` makes the last two, in the folder that LARGE_DATA names.
Each source is a folder of pictures, or a ``model.safetensors`` file. The published figures use:

- The wallpapers of Debian's mate-backgrounds and plasma-workspace-wallpapers packages, described
  by SIFT (Lowe 2004). This needs opencv-python-headless.
- The token embeddings of paraphrase-multilingual-MiniLM-L12-v2 (Reimers and Gurevych, Apache 2.0).
  This needs safetensors.
"""

import os
import sys
from functools import lru_cache
from pathlib import Path

import numpy as np

from benchmarks.data import Split, fashion_mnist
from benchmarks.harness import Unavailable

NAMES = ("fashion", "sift", "tokens")
N_QUERIES = 10_000

_SMALLEST_PICTURE = 300_000  # bytes; smaller files are thumbnails


def folder() -> Path:
    """Return the folder of the large sets, which also keeps the peers' indexes."""
    if "LARGE_DATA" not in os.environ:
        raise Unavailable("needs LARGE_DATA to name a folder; see benchmarks/large.py")
    return Path(os.environ["LARGE_DATA"])


@lru_cache(maxsize=1)
def load(name: str) -> Split:
    """Return a set's rows, and queries that are not among them, as float32."""
    if name == "fashion":
        rows, queries = fashion_mnist("train")[0], fashion_mnist("t10k")[0]
    else:
        if not (path := folder() / f"{name}.npy").exists():
            raise Unavailable(f"needs {path}; see benchmarks/large.py")
        points = np.random.default_rng(0).permutation(np.load(path))
        rows, queries = points[N_QUERIES:], points[:N_QUERIES]
    return rows.astype(np.float32, copy=False), queries.astype(np.float32, copy=False)


def describe_pictures(pictures: Path) -> np.ndarray:
    """Return the SIFT descriptors of a folder's pictures, each in its largest size only."""
    import cv2

    sizes: dict[str, list[Path]] = {}
    for path in sorted([*pictures.rglob("*.jpg"), *pictures.rglob("*.png")]):
        if not path.is_symlink() and path.stat().st_size > _SMALLEST_PICTURE:
            # KDE keeps a picture's sizes in NAME/contents, and MATE calls them NAME_WIDTHxHEIGHT.
            place = path.relative_to(pictures).as_posix()
            picture = place.partition("/contents" if "/contents" in place else "_")[0]
            sizes.setdefault(picture, []).append(path)
    detector, descriptors = cv2.SIFT_create(contrastThreshold=0.01), []
    for paths in sizes.values():
        largest = max(paths, key=lambda path: path.stat().st_size)
        grey = cv2.imread(str(largest), cv2.IMREAD_GRAYSCALE)[:1800, :2800]
        if (found := detector.detectAndCompute(grey, None)[1]) is not None:
            descriptors.append(found.astype(np.uint8))
    return np.concatenate(descriptors)


def token_embeddings(model: Path) -> np.ndarray:
    """Return a language model's token embeddings, scaled to unit length."""
    from safetensors.numpy import load_file
    from sklearn.preprocessing import normalize

    return normalize(load_file(model)["embeddings.word_embeddings.weight"])


if __name__ == "__main__":
    for source in map(Path, sys.argv[1:]):
        name, make = (
            ("sift", describe_pictures) if source.is_dir() else ("tokens", token_embeddings)
        )
        np.save(folder() / f"{name}.npy", made := make(source))
        print(name, made.shape)
