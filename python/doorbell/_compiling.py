"""Keeping torch.compile out of the module's calls."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._native import Untraced

Function = TypeVar("Function", bound=Callable[..., Any])


def untraced(function: Function) -> Function:
    """Has a compiled function end its graph at a call of this one, and run the call as it is.

    The result does not bind `self`, so a method must call it.
    """
    return cast(Function, functools.update_wrapper(Untraced(function), function))
