"""Rankers as safetensors files: arrays and JSON, so that loading one runs no code."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from feedgym.api.utils import Array, check_format_version, format_unknown_name, write_file
from feedgym_baselines.policies.adapters.conversion import as_policy
from feedgym_baselines.validators import check_parameter
from feedgym_training.rankers.base import LearnedRanker
from feedgym_training.rankers.formula import FormulaRanker
from feedgym_training.rankers.network import NetworkRanker

FORMAT_VERSION = 2  # format 1 had only networks
RANKER_FILE = "ranker.safetensors"  # in a run's output directory
_PRETRAINED_FILES = {path.stem: path for path in Path(__file__).parent.glob("*.safetensors")}


def list_rankers() -> list[str]:
    """Return the names of the pretrained rankers. `load_ranker(name).about` describes one."""
    return sorted(_PRETRAINED_FILES)


def load_ranker(name_or_path: str | os.PathLike[str]) -> LearnedRanker:
    """Load a trained ranker.

    Args:
        name_or_path: A pretrained ranker's name, a file from `save_ranker`, or a run's directory.

    Returns:
        The ranker, which needs no torch.
    """
    path = Path(name_or_path).expanduser()
    if isinstance(name_or_path, str) and name_or_path in _PRETRAINED_FILES:
        if path.exists():
            message = f"loading the pretrained {path}; for the local path, pass ./{path}"
            warnings.warn(message, stacklevel=2)
        path = _PRETRAINED_FILES[name_or_path]
    if not path.exists():
        problem = format_unknown_name("ranker", os.fspath(name_or_path), list_rankers())
        raise ValueError(f"{problem} (and no file has that name)")
    if path.is_dir():
        path = path / RANKER_FILE
    label = path.resolve().parent.name if path.name == RANKER_FILE else path.stem
    arrays, header = read_tensors(path, "ranker")
    check_format_version(path, header.get("format_version"), FORMAT_VERSION)
    try:
        names = header["features"]
        options = {"temperature": header["temperature"], "label": label, "about": header["about"]}
        ranker: LearnedRanker
        if "constants" in arrays:
            ranker = FormulaRanker(arrays["weights"], arrays["constants"], names, **options)
        else:
            indices = range(len(arrays) // 2)
            layers = [(arrays[f"weights.{index}"], arrays[f"biases.{index}"]) for index in indices]
            ranker = NetworkRanker(layers, names, **options)
        _check_ranker(ranker)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is a corrupt ranker file: {error}") from error
    return ranker


def save_ranker(model: Any, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Save a ranker as a safetensors file.

    Args:
        model: A model from `train`, any model with a `RankerPolicy`, or a loaded ranker.
        path: The file to write.
        overwrite: Whether to replace an existing file.
    """
    ranker, target = as_policy(model), Path(path).expanduser()
    if not isinstance(ranker, LearnedRanker):
        raise ValueError(f"model {ranker.name} has no RankerPolicy or FormulaPolicy: use its save")
    if target.is_dir():
        raise ValueError(f"path {target} is a directory; pass a file name, such as my.safetensors")
    if target.exists() and not overwrite:
        raise ValueError(f"{target} exists; pass overwrite=True to replace it")
    _check_ranker(ranker)
    header = {"features": ranker.trained_on, "temperature": ranker.temperature}
    write_file(target, encode_tensors("ranker", ranker.get_arrays(), **header, about=ranker.about))


def _check_ranker(ranker: LearnedRanker) -> None:
    check_parameter("temperature", ranker.temperature, 1e-9)
    if not ranker.has_consistent_shapes():
        raise ValueError("the ranker's arrays have inconsistent shapes")
    for name, array in ranker.get_arrays().items():
        if array.dtype != np.float32 or not np.isfinite(array).all():
            raise ValueError(f"the ranker's array {name!r} must be finite and of type float32")


def encode_tensors(kind: str, arrays: Mapping[str, Array], /, **fields: Any) -> bytes:
    header = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, **fields})
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    return save(contiguous, {"feedgym": header})


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return the arrays and the header. The caller checks `format_version`."""
    if not path.is_file():
        raise ValueError(f"{path.parent} has no {path.name}")
    try:
        with safe_open(path, "numpy") as file:
            stored_kind = (header := json.loads(file.metadata()["feedgym"]))["kind"]
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        hint = "; load an SB3 model with its class's `load`" if path.suffix == ".zip" else ""
        raise ValueError(f"{path} is not a feedgym {kind}, or is corrupt{hint}") from error
    if stored_kind != kind:
        raise ValueError(f"{path} is a {stored_kind}, not a {kind}")
    return arrays, header
