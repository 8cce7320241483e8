"""A quicker `copy.deepcopy` for plain data. A start copies the whole config some 200 times."""

from __future__ import annotations

import contextlib
import copy
import io
import pickle
from typing import Any, NoReturn


class PlainPickler(pickle.Pickler):
    """Takes the built-in types alone, whose round trip is just what `deepcopy` gives."""

    def reducer_override(self, value: object) -> NoReturn:
        raise pickle.PicklingError


def install() -> None:
    deepcopy = copy.deepcopy

    def quick_deepcopy(x: Any, memo: Any = None) -> Any:
        if memo is None and type(x) is dict:
            with contextlib.suppress(pickle.PicklingError, RecursionError):
                PlainPickler(buffer := io.BytesIO()).dump(x)
                return pickle.loads(buffer.getvalue())
        return deepcopy(x, memo)

    vars(copy)["deepcopy"] = quick_deepcopy
