"""A PyMC model seen as functions of one vector of unconstrained parameters."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.backends.arviz import find_observations
from pytensor.graph import Variable, clone_replace, graph_inputs, rewrite_graph
from scipy.optimize import least_squares

from sfpymc._cores import on_all_cores
from sfpymc._errors import InputError
from sfpymc._types import Floats
from sfpymc.inference.approximation import at_one
from sfpymc.inference.compiling import compile_graph
from sfpymc.inference.coordinates import with_gaussian_tails
from sfpymc.inference.interpreting import Program
from sfpymc.likelihood.general.op import general_likelihoods_in
from sfpymc.likelihood.quadrature.in_model import ModelNodes
from sfpymc.likelihood.symbolic import columns_of, likelihoods_in
from sfpymc.model.build import SpecifiedModel
from sfpymc.model.distribution import has_correlated_errors

_REWRITES = ["canonicalize", "stabilize"]  # which make a gradient simpler and more accurate
_AT_ONCE = 16_000  # positions × galaxies, so that the arrays stay in the processor's cache
_MOST_REMEMBERED = 50_000_000  # log-likelihoods
_MANY_DRAWS = 2000  # of which most must fit among those, or none are kept
_LARGE = 8000  # galaxies or latent nodes. With so many, a compiled graph is hardly any faster
_SMALL = 250  # galaxies. With fewer, other arrays are as large as theirs


def _value(x: Variable, logp: Variable) -> list[Variable]:
    return [logp]


def _value_and_gradient(x: Variable, logp: Any) -> list[Any]:
    logp = rewrite_graph(logp, include=_REWRITES)
    return [logp, pt.grad(logp, x)]


def is_by_galaxy(graph: Any) -> bool:
    """Return whether a graph is a copula likelihood with one term for each galaxy."""
    return graph.type.ndim == 1 and bool(likelihoods_in(graph) or general_likelihoods_in(graph))


def _shaped(piece: Any, shape: tuple[int, ...]) -> Any:
    """Reshape a vector. One that has its shape already is left, since that is a step less."""
    return piece if len(shape) == 1 else piece.reshape(shape)


class FlatModel:
    """Any continuous PyMC model, as functions of one vector of unconstrained parameters.

    Parameters
    ----------
    model : pymc.Model
        The model. If `build_model` made it, its terms may shift some coordinates so that chains mix
        faster: see `sfpymc.model.Term.sampling_shifts`. `variables` undoes every transformation.
    probit : bool, default False
        Whether bounded parameters get coordinates with Gaussian tails, which suits the samplers
        that use gradients. One with a uniform prior then has its probit, and not PyMC's logit.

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

    def __init__(self, model: pm.Model, *, probit: bool = False) -> None:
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
            variable: _shaped(self.x[end - value.size : end], value.shape).astype(variable.dtype)
            for variable, value, end in zip(model.value_vars, values, ends, strict=True)
        }
        self._programs: dict[tuple[Variable, ...], Program] = {}
        log_jacobians = []
        for variable, value, end in zip(model.value_vars, values, ends, strict=True):
            found = probit and with_gaussian_tails(model, variable, self._pieces[variable], value)
            if found:
                self._pieces[variable] = found.value
                self.start[end - value.size : end] = np.ravel(found.start)
                log_jacobians.append(found.log_jacobian)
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
        logp: Any = self.flatten([model.logp()])[0]
        self.logp_graph: Variable = sum(log_jacobians, start=logp)
        self._likelihoods = likelihoods_in(self.logp_graph)
        self._observations = sum(map(np.size, find_observations(model).values()))
        self._memory: dict[bytes, tuple[Floats, ...]] | None = None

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
            It maps a position of shape (size,) to the log posterior and its gradient. For a large
            catalogue it calls `gradients`, which shares the galaxies among the cores.
        """
        if self._columns >= _LARGE and not self._gradients.has_loops:
            return partial(at_one, self.gradients)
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

    def values(self, positions: Floats) -> Floats:
        """Return the log posterior at many positions, on all cores and with nothing to compile.

        Parameters
        ----------
        positions : ndarray of shape (draw, size)
            The positions.

        Returns
        -------
        ndarray of shape (draw,)
            The log posterior at each.
        """
        if self._values.has_loops:
            return self._compiled(positions)[0]

        def of_batch(some: Floats) -> list[Floats]:
            logp, *terms = self._values(some)
            memory = self._memory
            if memory is not None and len(memory) * self._columns < _MOST_REMEMBERED:
                memory.update(zip(map(bytes, some), zip(*terms, strict=True), strict=False))
            return [logp]

        return _in_batches(of_batch, positions, self.batch)[0]

    def remember(self) -> None:
        """Keep the log-likelihoods that `values` finds from now on, for the next `pointwise`."""
        is_worth_it = _MANY_DRAWS * self._columns < _MOST_REMEMBERED and not self._values.has_loops
        self._memory = {} if is_worth_it else None

    def forget(self) -> None:
        """Undo `remember`."""
        self._memory = None

    def pointwise(self, positions: Floats) -> dict[str, Floats]:
        """Return the log-likelihood of each observed variable, and of each copula potential.

        Parameters
        ----------
        positions : ndarray of shape (draw, size)
            The positions.

        Returns
        -------
        dict of str to ndarray
            Each one's terms by its name, with a leading axis of draws.
        """
        known = self._memory or {}
        self._memory = None
        keys = list(map(bytes, positions))
        new = {key: x for key, x in zip(keys, positions, strict=True) if key not in known}
        if new and self.terms:
            graphs = list(self.terms.values())
            found = self.evaluate(graphs, np.array(list(new.values())), batch=self.batch)
            known.update(zip(new, zip(*found, strict=True), strict=True))
        return {
            name: np.array([known[key][place] for key in keys])
            for place, name in enumerate(self.terms)
        }

    @cached_property
    def terms(self) -> dict[str, Variable]:
        """The graphs that `pointwise` evaluates, by name."""
        terms = self.model.observed_RVs + self.model.potentials
        graphs = self.flatten(self.model.logp(terms, sum=False))
        return {
            term.name: graph
            for term, graph in zip(terms, graphs, strict=True)
            if term in self.model.observed_RVs or is_by_galaxy(graph)
        }

    def gradients(self, positions: Floats) -> tuple[Floats, Floats]:
        """Return what `values` does, with its gradients.

        Parameters
        ----------
        positions : ndarray of shape (draw, size)
            The positions.

        Returns
        -------
        logp : ndarray of shape (draw,)
            The log posterior at each.
        gradient : ndarray of shape (draw, size)
            Its gradient at each.
        """
        if self._gradients.has_loops:
            return self._compiled(positions)
        logp, gradient = _in_batches(self._gradients, positions, self.batch)
        return logp, gradient

    @property
    def batch(self) -> int:
        """The number of positions at which the likelihood is best evaluated at a time."""
        return 1 + _AT_ONCE // self._columns

    @property
    def _columns(self) -> int:
        """About how many numbers each large array has for one position."""
        return max(_SMALL, sum(map(columns_of, self._likelihoods)), self._observations // 3)

    def _compiled(self, positions: Floats) -> tuple[Floats, Floats]:
        """Do what `gradients` does by the compiled function, since Python's loops are too slow."""
        logp, gradients = zip(*on_all_cores(self.logp_and_gradient(), positions), strict=True)
        return np.array(logp), np.array(gradients)

    @cached_property
    def _stable(self) -> Any:
        """The log posterior and the `terms`, rewritten as they would be for compiling."""
        check = "local_check_parameter_to_ninf_switch"
        check = check if self.model.check_bounds else "local_remove_check_parameter"
        graphs = [self.logp_graph, *self.terms.values()]
        return rewrite_graph(graphs, include=[*_REWRITES, check], clone=True)

    @cached_property
    def _values(self) -> Program:
        return Program(self.x, self._stable)

    @cached_property
    def _gradients(self) -> Program:
        gradient: Any = pt.grad(self._stable[0], self.x)
        return Program(self.x, [self._stable[0], gradient])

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
            variable.name: x.reshape(*positions.shape[:-1], *x.shape[1:]).copy()
            for variable, x in zip(self.model.unobserved_RVs, self._variables(flat), strict=True)
        }

    @cached_property
    def features(self) -> Callable[[Floats], Floats] | None:
        """The function from (draw, size) positions to the model's `sampling_features`, if any."""
        if not (isinstance(self.model, SpecifiedModel) and self.model.sampling_features):
            return None
        graphs = self.model.replace_rvs_by_values(self.model.sampling_features)
        rewritten: Any = rewrite_graph(self.flatten(graphs), include=_REWRITES, clone=True)
        program = Program(self.x, rewritten)
        return lambda positions: np.hstack([x.reshape(len(x), -1) for x in program(positions)])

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
    def _variables(self) -> Program:
        graphs = self.model.replace_rvs_by_values(self.model.unobserved_RVs)
        return Program(self.x, self.flatten(graphs))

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
        if tuple(graphs) not in self._programs:
            self._programs[tuple(graphs)] = Program(self.x, graphs)
        return _in_batches(self._programs[tuple(graphs)], positions, batch)


def _in_batches(program: Callable, positions: Floats, batch: int) -> list[Floats]:
    """Run a program on at most so many positions at a time, on all cores."""
    parts = np.array_split(positions, -(-len(positions) // batch))
    return [np.concatenate(each) for each in zip(*on_all_cores(program, parts), strict=True)]
