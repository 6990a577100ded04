"""Compile a graph to a function that holds no data and no GIL, so that threads can share it.

PyTensor has no public way to release the GIL, so this module, and no other in the samplers, uses
its internals. `tests/inference/test_internals.py` checks each one. Run it before you raise the
upper bound on PyTensor in `pyproject.toml`.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pymc.pytensorf import compile as compile_pymc
from pytensor.compile.mode import NUMBA, Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Variable, clone_replace, graph_inputs
from pytensor.graph.basic import equal_computations
from pytensor.link.numba.cache import CACHED_SRC_FUNCTIONS
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key, numba_njit
from pytensor.link.numba.linker import NumbaLinker

type Derive = Callable[[Variable, Variable], Sequence[Variable]]


class _NoGilLinker(NumbaLinker):
    """PyTensor's numba linker, releasing the GIL.

    nutpie's own wrapper would do that too, but it is not cached and costs seconds on every run.
    """

    def fgraph_convert(self, fgraph: Any, *_: Any, **options: Any) -> Any:
        return numba_funcify_and_cache_key(fgraph, **options)

    def jit_compile(self, converted: Any) -> Callable:
        dispatcher, key = converted
        function = dispatcher.py_func
        if key is not None:
            # numba names a cache file after the source file, which is new in every process.
            function.__code__ = function.__code__.replace(co_filename="<string>")
            CACHED_SRC_FUNCTIONS[function] = f"{key}_nogil"
        return numba_njit(function, final_function=True, nogil=True, cache=key is not None)


class _Compiled(NamedTuple):
    """A compiled function, and what it was made from."""

    inputs: list[Variable]
    graph: Variable
    derive: Derive
    function: Callable


# Refits of one model to other data, as in calibration, find their function here.
_recent: deque[_Compiled] = deque(maxlen=8)


def compile_graph(x: Variable, graph: Variable, derive: Derive) -> Callable[[], Callable]:
    """Compile the outputs `derive(x, graph)`, unless an equal graph was compiled lately.

    Parameters
    ----------
    x : Variable
        The function's argument.
    graph : Variable
        An expression of `x` and of shared variables, such as the log posterior.
    derive : callable
        Makes the outputs from `x` and `graph`, for example the value and its gradient.

    Returns
    -------
    callable
        Takes the present values of the shared variables, and returns a function of `x` alone.
    """
    shared = [each for each in graph_inputs([graph]) if isinstance(each, SharedVariable)]
    arguments: dict[Variable, Variable] = {variable: variable.type() for variable in shared}
    function = _compile([x, *arguments.values()], clone_replace(graph, arguments), derive)

    def bind() -> Callable:
        values = [variable.get_value(borrow=True) for variable in shared]
        return lambda point: function(point, *values)

    return bind


def _compile(inputs: list[Variable], graph: Variable, derive: Derive) -> Callable:
    """Return the numba function of a graph that has no shared variables."""
    types = [each.type for each in inputs]
    for old in _recent:
        alike = old.derive is derive and [each.type for each in old.inputs] == types
        if alike and equal_computations([graph], [old.graph], inputs, old.inputs):
            return old.function
    mode = Mode(_NoGilLinker(), NUMBA.provided_optimizer)
    outputs = list(derive(inputs[0], clone_replace(graph)))  # a copy, since rewrites work in place
    function = compile_pymc(inputs, outputs, mode=mode, on_unused_input="ignore").vm.jit_fn
    _recent.append(_Compiled(inputs, graph, derive, function))
    return function
