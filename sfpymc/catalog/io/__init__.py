"""From a file of any supported format to a plain `Table` of named columns.

`formats.py` has `read_table` and the list of formats. A new format is one function from a
`Source` to a `Table`, and one entry in that list.

Binary formats (`binary.py`, `datasets.py`) give arrays, which `columns.py` makes into a table.
Sheets, LaTeX and VizieR exports become rows of text. `layout.py` finds their header and units,
and `text.py` parses the rest. Last, `cells.py` splits cells such as ``1.2 +/- 0.3``, and
`brackets.py` settles what square brackets round a unit mean.
"""
