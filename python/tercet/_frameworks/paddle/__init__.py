"""Paddle. Its bytecode translator never follows a call in here: it breaks its graph, and the call runs eagerly."""

import paddle

from ..library import Library, require_version

require_version(paddle, (3, 0))

from . import dynamic, static  # noqa: E402


def current_library() -> Library:
    return dynamic.LIBRARY if paddle.in_dynamic_mode() else static.LIBRARY
