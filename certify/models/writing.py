"""Writing model.npz, without a second copy of its rows in memory."""

import zipfile
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from certify.base.labels import Labels
from certify.files.rows import Rows


def write_model(file: IO[bytes], arrays: Mapping[str, Any], samples: Mapping[str, Rows]) -> None:
    """The file that `numpy.savez` would write."""
    with zipfile.ZipFile(file, "w") as archive:
        for key, rows in samples.items():
            arrays = {**arrays, **column_arrays(key, rows)}
        for key, value in {**arrays, **samples}.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                if isinstance(value, Rows):
                    value.write_npy(member)
                else:
                    npy.write_array(member, np.asanyarray(value), allow_pickle=False)


def column_arrays(key: str, rows: Rows) -> dict[str, Any]:
    """A sample's labels, predictions and groups, under the keys that a model stores them by."""
    columns = {"labels": rows.labels, "predictions": rows.predictions, "groups": rows.groups}
    return {
        f"{key}_{name}": spelled(column) if isinstance(column, Labels) else column
        for name, column in columns.items()
        if column is not None
    }


def spelled(labels: Labels) -> np.ndarray:
    return np.array(labels.names)[labels.codes]
