import errno

import numpy as np
import pandas as pd
import pytest

from sfpymc import InputError
from sfpymc._files import atomic_path, prepare_folder, write_csv


def test_a_table_comes_back_whole_and_its_text_stays_text(tmp_path):
    table = pd.DataFrame(
        {
            "=name": ["=1+1", "-5", 'a, "b"', None],
            "x": [0.1, np.nan, 1 / 3, -1e-300],
            "flag": [True, False, True, False],
        }
    )
    write_csv(table, tmp_path / "t.csv")
    back = pd.read_csv(tmp_path / "t.csv")
    assert list(back) == ["'=name", "x", "flag"]
    assert back["'=name"].fillna("").tolist() == ["'=1+1", "-5", 'a, "b"', ""]
    pd.testing.assert_frame_equal(back[["x", "flag"]], table[["x", "flag"]], check_exact=True)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "result"
    path.write_text("old")
    with pytest.raises(InputError, match="No space left"), atomic_path(path) as partial:
        partial.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("result", "old")]


def test_a_folder_is_checked_before_the_work(tmp_path):
    (tmp_path / "taken").write_text("")
    with pytest.raises(InputError, match="Cannot write in the folder"):
        prepare_folder(tmp_path / "taken" / "inside", [])
    with pytest.raises(InputError, match="already exists"):
        prepare_folder(tmp_path, ["taken"])
    assert prepare_folder(tmp_path, ["taken"], overwrite=True) == tmp_path
