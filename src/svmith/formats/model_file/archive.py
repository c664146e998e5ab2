"""The model file: a zip archive of a JSON header and NumPy arrays, which runs no code."""

import json
import math
import os
import zipfile
import zlib
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from svmith import __version__
from svmith.data.output import whole_file
from svmith.estimators.stored.schema import VERSION
from svmith.formats.model_file.values import ARRAY_KINDS, Packer, is_estimator, unpack

FORMAT = "svmith model"
_HEADER = "header.json"
# More than this is stored uncompressed, so no file needs more memory than this plus its size.
_PACKED_ARRAYS = 1 << 28
_PACKED_HEADER = 1 << 24
_LONGEST_SIDE = 1 << 31
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class _Refusal(ValueError):
    """A file that is sound, but not one that this release reads."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted svmith estimator to one file, whole or not at all.

    Parameters
    ----------
    model : estimator
        Any fitted svmith estimator, or a `Pipeline` of scalers, imputers, one-hot encoders and
        column transformers that ends in one. A scorer or splitter of your own is kept only as
        its description, since prediction does not need it.
    path : path-like
        The file to write; by convention its name ends in ``.svmith``.

    Raises
    ------
    ValueError
        If the model is not fitted or not one of svmith's, or has a callable kernel or another step.
    OSError
        If the file cannot be written. An earlier file at `path` is then left as it was.
    """
    from sklearn.utils.validation import check_is_fitted

    if hasattr(model, "steps"):
        from svmith.formats.pipeline.converting import without_pipeline

        model = without_pipeline(model)
    if not is_estimator(model):
        kind = type(model)
        raise ValueError(
            f"save takes one of svmith's estimators and then a path, but the model is a "
            f"{kind.__module__}.{kind.__qualname__}. Convert a scikit-learn SVM with "
            "svmith.from_sklearn; give a search's best_estimator_; or else use joblib.dump."
        )
    check_is_fitted(model, msg="This %(name)s is not fitted yet. Call fit before saving it.")
    packer = Packer()
    packer.pack(model)
    header = {"format": FORMAT, "version": VERSION, "svmith": __version__}
    text = json.dumps(header | {"objects": packer.objects}, separators=(",", ":"), allow_nan=False)
    size = sum(array.nbytes + 1024 for array in packer.arrays)
    with whole_file(path, "wb") as stream, zipfile.ZipFile(stream, "w", compresslevel=1) as archive:

        def member(name: str, packed: bool) -> IO[bytes]:
            archive.compression = zipfile.ZIP_DEFLATED if packed else zipfile.ZIP_STORED
            return archive.open(name, "w", force_zip64=not packed)

        with member(_HEADER, len(text) <= _PACKED_HEADER) as part:
            part.write(text.encode())
        for number, array in enumerate(packer.arrays):
            with member(f"{number}.npy", size <= _PACKED_ARRAYS) as part:
                np.lib.format.write_array(part, array, (1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or ``svmith fit`` wrote. No code from the file is run.

    Parameters
    ----------
    path : path-like

    Returns
    -------
    estimator
        Of the type that was saved, ready to predict. A pipeline comes back as one estimator with
        its methods of prediction.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or comes from a later version of the format.
    OSError
        If it cannot be opened.
    """
    name = os.fspath(path)
    if not os.path.exists(name):
        raise FileNotFoundError(f"There is no model file '{name}'. Check the name and folder.")
    if os.path.isdir(name):
        raise IsADirectoryError(f"'{name}' is a folder. Give a model file.")
    with open(name, "rb") as stream:
        try:
            return _read(stream)
        except _Refusal as refusal:
            raise ValueError(f"'{name}' {refusal}") from None
        except _DAMAGE as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise ValueError(
                f"The model file '{name}' is damaged: {cause[:200].rstrip('.')}. "
                "Copy it again, or fit the model anew."
            ) from error


def _read(stream: IO[bytes]) -> Any:
    foreign = _Refusal(
        "is not a svmith model. Give a file that 'svmith fit' or svmith.save wrote; in a "
        "command, the model comes before the data."
    )
    start = stream.read(30 + len(_HEADER))  # a zip entry's name starts at byte 30
    if not start.startswith(b"PK\x03\x04"):
        raise foreign
    size = stream.seek(0, os.SEEK_END)
    if not zipfile.is_zipfile(stream) and _HEADER.encode().startswith(start[30:]):
        raise ValueError("its end is missing")
    with zipfile.ZipFile(stream) as archive:
        if _HEADER not in archive.namelist():
            raise foreign
        _check_sizes(archive, size)
        header = json.loads(archive.read(_HEADER))
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise foreign
        if header["version"] > VERSION:
            raise _Refusal(
                f"has format version {header['version']}, and this svmith ({__version__}) reads "
                f"up to version {VERSION}. Upgrade svmith."
            )
        count = sum(name.endswith(".npy") for name in archive.namelist())
        arrays = [_read_array(archive, f"{number}.npy") for number in range(count)]
    return unpack(header["objects"], arrays, max(1, header["version"]))


def _check_sizes(archive: zipfile.ZipFile, size: int) -> None:
    """For these two methods, zipfile never unpacks more than an entry declares."""
    entries = archive.infolist()
    header = archive.getinfo(_HEADER).file_size
    if {entry.compress_type for entry in entries} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
        raise ValueError("it is packed by a method that svmith never uses")
    total = sum(entry.file_size for entry in entries)
    if header > _PACKED_HEADER + size or total - header > _PACKED_ARRAYS + size:
        raise ValueError(f"its {size:,} bytes would unpack to {total:,}, which is past the limit")


def _read_array(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(name) as part:
        np.lib.format.read_magic(part)
        shape, _, dtype = np.lib.format.read_array_header_1_0(part)
        if dtype.kind not in ARRAY_KINDS or not dtype.itemsize:
            raise ValueError(f"{name} holds neither numbers nor text")
        held = archive.getinfo(name).file_size - part.tell()
        if math.prod(shape) * dtype.itemsize != held or max(shape, default=0) > _LONGEST_SIDE:
            raise ValueError(f"{name} declares the shape {shape}, but holds {held:,} bytes")
        part.seek(0)
        array = np.lib.format.read_array(part, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
