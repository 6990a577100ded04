"""What a long job says where there is no terminal."""

from types import SimpleNamespace

import pytest

from sfpymc import _progress


@pytest.mark.parametrize(("show", "said"), [(True, "Sampling: about 0:04:30 left.\n"), (False, "")])
def test_a_log_gets_the_stage_and_the_time_left_once_a_minute(show, said, monkeypatch, capsys):
    clock = iter([0.0, 30.0, 90.0, 100.0])
    monkeypatch.setattr(_progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    with _progress.progress_bar("Learning", 100, show=show) as update:
        update(completed=10)
        update(completed=25, description="Sampling")
        update(completed=30)
    assert capsys.readouterr().err == said
