"""Compile a graph to a function that holds no data and no GIL, so that threads can share it."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from pymc.pytensorf import compile as compile_pymc
from pytensor.compile.mode import NUMBA, Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Variable, clone_replace, graph_inputs
from pytensor.graph.basic import equal_computations
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit
from pytensor.link.numba.linker import NumbaLinker

# Refits of one model to other data, as in calibration, find their function here.
_recent: deque[tuple[list[Variable], list[Variable], Callable]] = deque(maxlen=8)


class _NoGilLinker(NumbaLinker):
    """PyTensor's numba linker, releasing the GIL.

    nutpie's own wrapper would do that too, but it is not cached and costs seconds on every run.
    """

    def fgraph_convert(self, fgraph: Any, *_: Any, **options: Any) -> Any:
        return numba_funcify_and_cache_key(fgraph, **options)

    def jit_compile(self, converted: Any) -> Callable:
        function, key = converted[0].py_func, converted[1]
        if key is not None:
            # The cache's file names follow the source's, which is a new temporary file each time.
            function.__code__ = function.__code__.replace(co_filename="<string>")
            CACHED_SRC_FUNCTIONS[function] = f"{key}_nogil"
        return numba_njit(function, final_function=True, nogil=True, cache=key is not None)


def compile_graph(
    x: Variable, key: Variable, derive: Callable[[Variable, Variable], Sequence[Variable]]
) -> Callable[[], Callable]:
    """Compile the outputs `derive(x, key)`, unless an equal graph was compiled lately.

    Returns
    -------
    A function that binds the present values of the graph's shared variables, and returns the
    compiled function of x alone.
    """
    shared = [v for v in graph_inputs([key]) if isinstance(v, SharedVariable)]
    inputs = [x, *(variable.type() for variable in shared)]
    graph = clone_replace(key, list(zip(shared, inputs[1:], strict=True)))
    graph.tag.derive = derive
    for old_inputs, [old_graph], function in _recent:  # noqa: B007
        alike = [v.type for v in inputs] == [v.type for v in old_inputs]
        alike = alike and old_graph.tag.derive is derive
        if alike and equal_computations([graph], [old_graph], inputs, old_inputs):
            break
    else:
        mode = Mode(_NoGilLinker(), NUMBA.provided_optimizer)
        outputs = list(derive(x, clone_replace(graph)))  # a copy, since rewrites work in place
        function = compile_pymc(inputs, outputs, mode=mode, on_unused_input="ignore").vm.jit_fn
        _recent.append((inputs, [graph], function))

    def bind() -> Callable:
        values = [variable.get_value(borrow=True) for variable in shared]
        return lambda point: function(point, *values)

    return bind
