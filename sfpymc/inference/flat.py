"""A PyMC model seen as functions of one vector of unconstrained parameters."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import Variable, clone_replace, graph_inputs, rewrite_graph, vectorize_graph
from scipy.optimize import least_squares

from sfpymc._cores import cores, on_all_cores
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.inference.compiling import compile_graph
from sfpymc.likelihood.quadrature.in_model import ModelNodes
from sfpymc.model.build import SpecifiedModel
from sfpymc.model.distribution import has_correlated_errors


def _value(x: Variable, logp: Variable) -> list[Variable]:
    return [logp]


def _value_and_gradient(x: Variable, logp: Any) -> list[Any]:
    logp = rewrite_graph(logp, include=["canonicalize", "stabilize"])
    return [logp, pt.grad(logp, x)]


class FlatModel:
    """Any continuous PyMC model, as functions of one vector of unconstrained parameters.

    Parameters
    ----------
    model : pymc.Model
        The model. If `build_model` made it, its terms may shift some coordinates so that chains mix
        faster: see `sfpymc.model.Term.sampling_shifts`. `variables` undoes every transformation.

    Attributes
    ----------
    start : ndarray of shape (size,)
        The model's initial point.
    names : list of str
        Each coordinate's value variable, and its flat index in that.

    Raises
    ------
    InputError
        If the model has no free variable, or a discrete one.

    Examples
    --------
    >>> import sfpymc as sf
    >>> flat = sf.inference.FlatModel(sf.build_model(sf.synthetic_survey(20)))
    >>> flat.start.shape
    (26,)
    >>> flat.variables(flat.start[None])["peak_slope"]
    array([[0.5, 0.5, 0.5]])
    """

    def __init__(self, model: pm.Model) -> None:
        if model.discrete_value_vars or not model.free_RVs:
            raise InputError("A fit needs a model whose free variables are all continuous.")
        self.model = model
        point = model.initial_point(random_seed=0)
        values = [point[variable.name] for variable in model.value_vars]
        self.start = np.concatenate([np.ravel(value) for value in values]).astype(float)
        self.names = [
            f"{variable.name}[{i}]"
            for variable, value in zip(model.value_vars, values, strict=True)
            for i in range(value.size)
        ]
        self.x = pt.tensor("position", shape=self.start.shape, dtype="float64")
        ends = np.cumsum([value.size for value in values])
        self._pieces = {
            variable: self.x[end - value.size : end].reshape(value.shape).astype(variable.dtype)
            for variable, value, end in zip(model.value_vars, values, ends, strict=True)
        }
        self._functions: dict[tuple[Variable, ...], list[Callable]] = {}
        self.latent: ModelNodes | None = None
        if isinstance(model, SpecifiedModel):
            self.latent = model.latent
            for name, shift in model.sampling_shifts.items():
                self._shift(name, shift)
        elif any(map(has_correlated_errors, model.observed_RVs)):
            raise InputError(
                "This is a copy of a model with correlated errors, whose quadrature a fit cannot "
                "refine. Fit the model that build_model returned."
            )
        self.logp_graph = self.flatten([model.logp()])[0]

    def _shift(self, name: str, shift: Variable) -> None:
        """Make a coordinate stand for a parameter plus a function of the others.

        That has no Jacobian. It is passed over for a parameter that is fixed or derived.
        """
        value = self.model.rvs_to_values.get(self.model[name])
        [shift] = self.model.replace_rvs_by_values([shift])
        is_free = value in self._pieces and value not in graph_inputs([shift])
        if is_free and self._pieces[value].type.shape == shift.type.shape:
            self._pieces[value] -= self.flatten([shift])[0]

    def flatten(self, graphs: Sequence[Variable]) -> list[Variable]:
        """Rewrite graphs of the model's value variables as graphs of the flat position.

        Parameters
        ----------
        graphs : sequence of Variable
            PyTensor graphs, such as the model's logp.

        Returns
        -------
        list of Variable
            The same graphs, as functions of the tensor `x`.
        """
        return clone_replace(list(graphs), self._pieces)

    def logp(self) -> Callable[[Floats], float]:
        """Compile the log posterior alone, for the model's present data and quadrature.

        Returns
        -------
        callable
            It maps a position of shape (size,) to the log posterior.
        """
        function = self._logp()
        return lambda x: float(function(np.ascontiguousarray(x, float))[0])

    def logp_and_gradient(self) -> Callable[[Floats], tuple[float, Floats]]:
        """Compile the log posterior with its gradient, for the present data and quadrature.

        Returns
        -------
        callable
            It maps a position of shape (size,) to the log posterior and its gradient.
        """
        function = self._logp_and_gradient()

        def evaluate(x: Floats) -> tuple[float, Floats]:
            logp, gradient = function(np.ascontiguousarray(x, float))
            return float(logp), gradient

        return evaluate

    @cached_property
    def _logp(self) -> Callable[[], Callable]:
        with self.model:
            return compile_graph(self.x, self.logp_graph, _value)

    @cached_property
    def _logp_and_gradient(self) -> Callable[[], Callable]:
        with self.model:
            return compile_graph(self.x, self.logp_graph, _value_and_gradient)

    def variables(self, positions: Floats) -> dict[str, Floats]:
        """Return the model's free and deterministic variables at some positions.

        Parameters
        ----------
        positions : ndarray of shape (..., size)
            Flat positions, such as a sampler's draws.

        Returns
        -------
        dict of str to ndarray
            Each variable by name, with the positions' leading axes.
        """
        flat = positions.reshape(-1, len(self.start))
        return {
            variable.name: x.reshape(*positions.shape[:-1], *x.shape[1:])
            for variable, x in zip(self.model.unobserved_RVs, self._variables(flat), strict=True)
        }

    def position(self, values: Mapping[str, Floats]) -> Floats:
        """Return the flat position at which some of the model's variables have given values.

        Parameters
        ----------
        values : dict of str to ndarray
            Free or deterministic variables by name.

        Returns
        -------
        ndarray of shape (size,)
            The position. What the values do not determine stays as in `start`.
        """
        wanted = np.concatenate([np.ravel(value) for value in values.values()])
        steps = np.vstack([np.zeros(len(self.start)), 1e-6 * np.eye(len(self.start))])

        def reached(moves: Floats) -> Floats:
            found = self.variables(self.start + moves)
            return np.hstack([found[name].reshape(len(moves), -1) for name in values])

        # Each value counts in units of how much a coordinate moves it, whatever its own unit is.
        units = np.ptp(reached(1e4 * steps), axis=0) / 1e-2
        units[units == 0] = np.inf

        def misses(moves: Floats) -> Floats:
            return np.hstack([(reached(moves) - wanted) / units, 1e-3 * moves])

        def jacobian(move: Floats) -> Floats:
            table = misses(move + steps)
            return (table[1:] - table[0]).T / 1e-6

        solved = least_squares(lambda move: misses(move[None])[0], steps[0], jacobian, max_nfev=30)
        return self.start + solved.x

    @cached_property
    def _variables(self) -> Callable:
        return self._vectorized(
            self.flatten(self.model.replace_rvs_by_values(self.model.unobserved_RVs))
        )

    def _vectorized(self, graphs: Sequence[Variable]) -> Callable:
        """A function of (draw, size) positions that runs in NumPy: compiling would take longer."""
        many = pt.tensor(shape=(None, len(self.start)), dtype="float64")
        batched = vectorize_graph(graphs, {self.x: many})
        outputs = [
            pt.broadcast_to(new, (many.shape[0], *new.shape)) if new.ndim == old.ndim else new
            for old, new in zip(cast(Any, graphs), cast(Any, batched), strict=True)
        ]
        # Even in this mode, composite Ops such as logaddexp would call the C compiler.
        with pytensor.config.change_flags(cxx=""):
            return pytensor.function([many], outputs, mode="FAST_COMPILE", on_unused_input="ignore")

    def evaluate(
        self, graphs: Sequence[Variable], positions: Floats, *, batch: int = 4096
    ) -> list[Floats]:
        """Evaluate graphs at many positions, on all cores.

        Parameters
        ----------
        graphs : sequence of Variable
            Graphs of the flat position, as `flatten` returns them.
        positions : ndarray of shape (draw, size)
            The positions.
        batch : int, default 4096
            How many positions to evaluate at a time, which bounds the memory.

        Returns
        -------
        list of ndarray
            Each graph's values, with a leading axis of draws.
        """
        parts = np.array_split(positions, -(-len(positions) // batch))
        shares = np.array_split(np.arange(len(parts)), min(cores(), len(parts)))
        functions = self._functions.setdefault(tuple(graphs), [])  # one a thread
        functions += [self._vectorized(graphs) for _ in shares[len(functions) :]]
        done = on_all_cores(
            lambda thread: [functions[thread](parts[i]) for i in shares[thread]], range(len(shares))
        )
        rows = [row for share in done for row in share]
        return [np.concatenate(column) for column in zip(*rows, strict=True)]
