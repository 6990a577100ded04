"""One catalogue, written in a random format and layout, gives the same table or a clear refusal."""

import gzip

import astropy.table
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from sfpymc import InputError
from sfpymc.catalog import read_table

UNITS = {"SFR": "Msun/yr", "e_SFR": "Msun/yr"}


def invent(rng):
    """Return a catalogue with long IDs, names with spaces, negative values and gaps."""
    size = rng.choice([2, 5, 30, 250])
    gaps = rng.random(size) < rng.choice([0, 0.3])
    gaps[rng.integers(size)] = False
    columns = {
        "ID": 1237648720693755918 + np.arange(size),
        "name": [f"{rng.choice(['NGC ', 'UGC'])}{k}" for k in range(size)],
        "lgMstar": rng.uniform(9, 11, size).round(3),
        "SFR": np.where(gaps, np.nan, rng.normal(1, 1, size).round(3)),
        "e_SFR": np.where(gaps, np.nan, rng.uniform(0.1, 0.5, size).round(3)),
    }
    return pd.DataFrame(columns)[rng.permutation(list(columns))]


def printed(frame, rng, *, gap, pattern=None, decimal="."):
    """Return the heading rows and the data rows as text, with errors in the cells if asked."""
    cells = frame.astype(str).fillna(gap)
    if pattern:
        both = [pattern.format(*pair) for pair in zip(cells["SFR"], cells["e_SFR"], strict=True)]
        cells = cells.assign(SFR=np.where(frame["SFR"].isna(), gap, both)).drop(columns="e_SFR")
    rows = [[c if c == gap else c.replace(".", decimal) for c in row] for row in cells.to_numpy()]
    if rng.random() < 0.5:
        return [[f"{c} ({UNITS[c]})" if c in UNITS else c for c in cells]], rows
    return [list(cells), [UNITS.get(c, rng.choice(["-", "---"])) for c in cells]], rows


def write_text(frame, path, rng):
    separator = rng.choice([",", ";", "\t", "|", " ", "   "])
    gap = rng.choice(["nan", "--", "...", "NA", "" if separator.strip(" ") else "-"])
    pattern = rng.choice([None, None, "{}+/-{}", "{} ± {}", "{0}^{{+{1}}}_{{-{1}}}"])
    decimal = rng.choice([".", ","]) if separator in ";\t" else "."
    head, rows = printed(frame, rng, gap=gap, pattern=pattern, decimal=decimal)
    mark = rng.choice(["", "# "])
    lines = list(rng.choice([[""], ["Table 3"], ["# Made in 2020, by hand; see the paper"]]))
    lines += [mark + separator.join(row) for row in head]
    lines += ["-" * 30] * rng.integers(2)
    lines += [separator.join(row) for row in rows]
    lines += list(rng.choice([[""], ["Notes. Errors are 1 sigma, from 2 fits."], ["# end"]]))
    text = rng.choice(["\n", "\r\n"]).join(lines)
    path.write_bytes(text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    # Single blanks between cells, with names that have a space, cannot be split.
    return separator == " " and frame["name"].str.contains(" ").any()


def write_latex(frame, path, rng):
    pattern = rng.choice([None, r"${}\pm{}$", r"{} $\pm$ {}", "${0}_{{-{1}}}^{{+{1}}}$"])
    head, rows = printed(frame, rng, gap=rng.choice([r"\nodata", "--", ""]), pattern=pattern)
    head = [[cell.replace("_", r"\_") for cell in row] for row in head]
    body = rng.choice([" \\\\\n", "\\\\ \\hline\n"]).join(" & ".join(row) for row in head + rows)
    path.write_text(f"\\begin{{tabular}}{{ccccc}}\n\\hline\n{body}\n\\end{{tabular}}\n")


def write_sheet(frame, path, rng):
    head, rows = printed(frame, rng, gap="", pattern=rng.choice([None, "{} ± {}"]))
    book = openpyxl.Workbook()
    for row in [["My sample"]] * rng.integers(2) + head + rows:
        book.active.append(row)
    for _ in range(rng.choice([0, 3, 30])):
        book.active.cell(rng.integers(1, 12), rng.integers(7, 11), rng.normal())
    book.save(path)


def write_with_astropy(frame, path, rng):
    table = astropy.table.Table.from_pandas(frame, units=UNITS)
    forms = ["fits", "votable", "parquet", "ascii.ecsv", "ascii.ipac", "ascii.mrt"]
    table.write(path, format=str(rng.choice(forms)))


def write_hdf5(frame, path, rng):
    with h5py.File(path, "w") as file:
        for name, cells in frame.items():
            values = cells.to_numpy("S" if name == "name" else None)
            values = values.astype(values.dtype.newbyteorder(rng.choice(["<", ">"])))
            dataset = file.create_dataset(rng.choice(["", "a/", "a/b/", "c/"]) + name, data=values)
            if name in UNITS:
                dataset[cells.isna().to_numpy()] = -7
                dataset.attrs.update(units=UNITS[name], _FillValue=-7)


def write_numpy(frame, path, rng):
    records = frame.to_records(index=False, column_dtypes={"name": "U9"})
    with path.open("wb") as file:
        if rng.random() < 0.5:
            np.save(file, records)
        else:
            np.savez(file, **{name: records[name] for name in frame})


WRITERS = [*[write_text] * 5, write_latex, write_sheet, write_with_astropy, write_hdf5, write_numpy]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(200))
def test_a_catalogue_reads_the_same_or_is_refused_with_the_cause(seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame = invent(rng)
    path = tmp_path / "table"
    write = rng.choice(WRITERS)
    is_ambiguous = write(frame, path, rng)
    if rng.random() < 0.2:
        path.write_bytes(gzip.compress(path.read_bytes()))
    try:
        table = read_table(path)
    except InputError as error:
        assert is_ambiguous, error
        assert "quotes around text" in str(error)
        return
    assert set(table.frame) == set(frame)
    assert table.labels("ID").tolist() == [str(each) for each in frame["ID"]]
    assert table.text("name").tolist() == frame["name"].tolist()
    for name in ("lgMstar", "SFR", "e_SFR"):
        assert_array_equal(table.numbers(name), frame[name])
    units = {name: unit.replace("solMass", "Msun") for name, unit in table.units.items() if unit}
    units = {name: unit.replace(" yr-1", "/yr").replace(" ", "") for name, unit in units.items()}
    assert units == ({} if write is write_numpy else UNITS)
