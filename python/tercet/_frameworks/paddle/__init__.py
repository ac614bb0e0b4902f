"""Paddle. A call runs eagerly, or joins the static graph that is being built."""

import paddle

from ..library import Library, require_version

require_version(paddle, (3, 0))

from . import dynamic, static  # noqa: E402


def current_library() -> Library:
    return dynamic.LIBRARY if paddle.in_dynamic_mode() else static.LIBRARY
