import os
import subprocess
import sys
from pathlib import Path

import pytest

import sfpymc as sf
from sfpymc.likelihood.marginals import Gamma


def test_a_new_family_and_a_new_error_law_are_one_class_each(tmp_path):
    program = Path(__file__).with_name("new_members.py")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, program], env=environment, check=True)


def test_a_family_that_the_compiled_kernel_would_not_know_is_refused():
    sf.Population(lg_peak=0.0, lg_shape=0.0).draw(1)
    with pytest.raises(TypeError, match="Define Late before"):

        class Late(Gamma):
            pass


def test_an_unknown_family_is_named():
    with pytest.raises(sf.InputError, match=r"no family 'weibull'\. The families are gamma, logn"):
        sf.ModelSpec(family="weibull")
