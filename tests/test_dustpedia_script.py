"""The script that the manual shows, with a fit that is made up in place of the sampled one."""

import runpy
import shutil
from pathlib import Path

from fabricated import about, fabricate

import sfpymc as sf

ROOT = Path(__file__).parent.parent
SCRIPT = ROOT / "scripts/reproductions/compare_dustpedia.py"


def test_the_manual_shows_the_script_as_it_is():
    script = SCRIPT.read_text(encoding="utf-8")
    assert script in (ROOT / "docs/dustpedia.md").read_text(encoding="utf-8")
    assert f"script of {len(script.splitlines())} lines" in (ROOT / "README.md").read_text("utf-8")


def test_the_script_goes_from_the_files_to_a_figure_and_a_table(data_dir, tmp_path, monkeypatch):
    def unsampled(catalog, seed):
        assert catalog.counts()["upper limits"].tolist() == [0, 75, 35]
        made = fabricate(size=20, quiescent=True)
        truth = {name: draws[0] for name, draws in made.draws(1).items()}
        return about(truth, made.spec, catalog, spread=0.02)

    for path in data_dir.glob("dustpedia_*.csv"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sf, "fit", unsampled)
    runpy.run_path(str(SCRIPT))
    assert Path("dustpedia/sequences.pdf").read_bytes().startswith(b"%PDF")
    table = Path("dustpedia/table.tex").read_text()
    assert all(name in table for name in ("DustPedia & xGASS", "Renzini", "Saintonge"))
