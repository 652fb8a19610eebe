"""What the user says of the data: its date, and their names for the encoder and the classifier."""

import datetime
from collections.abc import Mapping
from typing import Any

import numpy as np

from certify.base.errors import InputError
from certify.files.values import as_text

ABOUT = ("data_date", "encoder", "classifier")


def read_about(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: _date(value) if key == "data_date" else as_text(value, key)
        for key, value in values.items()
        if value is not None
    }


def _date(value: Any) -> str:
    text = str(np.asarray(value).astype(str).squeeze()).strip()
    try:
        return datetime.datetime.fromisoformat(text).date().isoformat()
    except ValueError:
        raise InputError(f"`data_date` is {text!r}. Write it as YYYY-MM-DD.") from None
