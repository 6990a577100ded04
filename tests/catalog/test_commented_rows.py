"""The reader of `sfs`, `groups` and `evolve` says when it leaves out commented rows."""

import pytest

from sfpymc import sfs


def test_a_sample_reports_rows_that_are_commented_out(tmp_path):
    path = tmp_path / "synthetic.csv"
    path.write_text("Mstar,SFR\n1e10,1.5\n#2e10,2.5\n3e10,3.5\n4e10,4.5\n")
    with pytest.warns(UserWarning, match="synthetic.csv"):
        sample = sfs.read_sample(path, mass="Mstar", sfr="SFR")
    assert 10**sample.lg_mass == pytest.approx([1e10, 3e10, 4e10])
