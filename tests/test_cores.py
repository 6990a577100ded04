"""Work that is shared among threads."""

import threading

import pytest

from sfpymc import _cores
from sfpymc._cores import on_all_cores


@pytest.fixture(autouse=True)
def three_cores(monkeypatch):
    monkeypatch.setattr(_cores, "cores", lambda: 3)
    idle = _cores._Idle()
    monkeypatch.setattr(_cores, "_idle", lambda _: idle)


def assert_all_cores_are_free():
    together = threading.Barrier(3, timeout=20)
    assert sorted(on_all_cores(lambda _: together.wait(), range(3))) == [0, 1, 2]


def test_nested_calls_keep_their_order_and_give_the_cores_back():
    found = on_all_cores(lambda row: on_all_cores(lambda x: 10 * row + x, range(10)), range(10))
    assert [x for row in found for x in row] == list(range(100))
    assert_all_cores_are_free()


@pytest.mark.parametrize("bad", range(4))
def test_an_error_in_any_thread_is_raised(bad):
    with pytest.raises(ZeroDivisionError):
        on_all_cores(lambda x: 1 / (x - bad), range(4))
    assert_all_cores_are_free()
