import re

import pandas as pd
import pytest
from matplotlib.figure import Figure

from sfpymc.plots.page import (
    Picture,
    Preformatted,
    Section,
    TrustedMarkup,
    Verdict,
    render_page,
    write_page,
)

TEXT = '<i>"M & m"</i>'


def test_text_stays_text_everywhere_but_in_trusted_markup():
    blocks = [
        TEXT,
        Preformatted(TEXT),
        pd.DataFrame({TEXT: [TEXT]}),
        Picture(Figure(figsize=(1, 1)), TEXT),
        TrustedMarkup("<canvas></canvas>"),
    ]
    html = render_page(TEXT, [Section(TEXT, blocks)], verdicts=[Verdict("good", TEXT, [TEXT])])
    assert "<i>" not in html
    assert html.count("&lt;i&gt;") == 12
    assert "<canvas></canvas>" in html


def test_the_page_needs_no_other_file(tmp_path):
    table = pd.DataFrame({"name": ["x" * 200], "value": [float("nan")]})
    write_page(tmp_path / "a.html", [Section("σ", [Figure(figsize=(1, 1)), table])], title="Δ")
    html = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert [path.name for path in tmp_path.iterdir()] == ["a.html"]
    assert set(re.findall(r'(?:src|href)="(#|\w+:)', html)) == {"#", "data:"}
    assert "x" * 200 in html


def test_a_failed_report_keeps_the_earlier_one(tmp_path):
    path = tmp_path / "a.html"
    path.write_text("earlier")
    with pytest.raises(TypeError, match="cannot show a int"):
        write_page(path, [Section("s", [1])], title="t")
    assert path.read_text() == "earlier"
