"""Deadlines, progress and Ctrl-C for long work, compiled or not."""

import math
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils

from svmith.runtime.compiler import clock, intrinsic
from svmith.runtime.threads import raise_if_abandoned


class Deadline:
    """Called now and then by long work, to report progress and to learn whether to stop.

    `seconds` leaves out compilation. `report` gets each figure that the work passes in.
    """

    def __init__(
        self, seconds: float | None = None, report: Callable[[float], object] | None = None
    ) -> None:
        self._deadline = math.inf if seconds is None else clock() + seconds
        self._report = report

    @property
    def remaining(self) -> float:
        return self._deadline - clock()

    @property
    def expired(self) -> bool:
        return self.remaining <= 0

    def __call__(self, progress: float) -> bool:
        raise_if_abandoned()
        if self._report:
            self._report(progress)
        return self.expired


@intrinsic
def call_deadline(_: Any, deadline_id: Any, progress: Any) -> Any:
    """Call the live `Deadline` with this `id` from compiled code.

    Python runs its signal handlers during the call, and any exception passes through to the
    caller of the compiled function.
    """

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        figure = python.float_from_double(args[1])
        answer = python.call_function_objargs(builder.inttoptr(args[0], python.pyobj), [figure])
        python.decref(figure)
        with builder.if_then(cgutils.is_null(builder, answer), likely=False):
            python.gil_release(gil)
            context.call_conv.return_exc(builder)
        stop = cgutils.is_not_null(builder, python.object_istrue(answer))
        python.decref(answer)
        python.gil_release(gil)
        return stop

    return types.boolean(types.uintp, types.float64), emit
