"""What sfpymc needs of numba, PyTensor and nutpie beyond their public APIs.

A failure here after an upgrade means that the library has changed. Adapt the module that the
test names, and only then raise the library's upper bound in pyproject.toml.
"""

import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import numba
import numpy as np
import pytest

NUMBA = "numba has changed: adapt sfpymc/likelihood/_kernel/parts.py."
PYTENSOR = "PyTensor has changed: adapt sfpymc/inference/compiling.py."
NUTPIE = "nutpie has changed: adapt sfpymc/inference/nuts/nutpie_run.py."

COMPILE = """
import numpy as np, pytensor, pytensor.tensor as pt
from sfpymc.inference import compiling

x, weight = pt.dvector(), pytensor.shared(2.0)
bind = compiling.compile_graph(x, (weight * x**2).sum(), lambda x, graph: [graph])
assert bind()(np.ones(3))[0] == 6
weight.set_value(3.0)
assert bind()(np.ones(3))[0] == 9
function = compiling._recent[-1].function
print(function.targetoptions["nogil"], function.stats.cache_hits.total())
"""


def test_a_compiled_graph_releases_the_gil_and_is_cached_between_processes():
    for _ in range(2):  # the first may have to fill the cache
        done = subprocess.run([sys.executable, "-c", COMPILE], capture_output=True, text=True)
        assert done.returncode == 0, f"{PYTENSOR}\n{done.stderr}"
        if done.stdout == "True 1\n":
            break
    assert done.stdout == "True 1\n", PYTENSOR


def test_a_part_has_no_machine_code_of_its_own_and_works_in_its_caller():
    from sfpymc.likelihood._kernel.parts import AsPart

    part = numba.njit(lambda x: 2 * x, pipeline_class=AsPart)
    assert numba.njit(lambda x: part(x) + 1)(3.0) == 7, NUMBA
    [compiled] = part.overloads.values()
    assert compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name) == 0, NUMBA


def standard_normal_run(calls):
    try:
        from sfpymc.inference.approximation import Gaussian
        from sfpymc.inference.nuts.nutpie_run import Run
    except ImportError as error:
        pytest.fail(f"{NUTPIE} {error}")

    def density(x):
        calls.append(x)
        return -0.5 * x @ x, -x

    flat = SimpleNamespace(
        logp_and_gradient=lambda: density, values=lambda x: -0.5 * np.vecdot(x, x)
    )
    settings = {"chains": 3, "tune": 30, "max_draws": 500, "target_accept": 0.8, "max_depth": 5}
    return Run(flat, Gaussian(np.zeros(2), np.eye(2)), np.random.default_rng(0), **settings)


def test_nutpies_chains_wait_at_each_length_and_go_on_unchanged():
    calls, warm_up = [], []
    with closing(standard_normal_run(calls)) as run:
        run.refine_while_tuning(warm_up.append, False)
        first = run.draws(10, False)
        spent = len(calls)
        time.sleep(0.1)
        assert (run.length, len(calls)) == (10, spent), f"The chains did not wait. {NUTPIE}"
        second = run.draws(40, False)
    with closing(standard_normal_run([])) as run:
        unbroken = run.draws(40, False)
    assert 3 <= len(warm_up[0]) <= 3 * 13, NUTPIE
    assert (first["w"].shape, second["w"].shape) == ((3, 10, 2), (3, 40, 2)), NUTPIE
    np.testing.assert_array_equal(second["w"], unbroken["w"], err_msg=NUTPIE)
    np.testing.assert_allclose(second["gradient"], -second["w"], err_msg=NUTPIE)
