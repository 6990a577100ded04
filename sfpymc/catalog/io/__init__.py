"""From a file of any supported format to a plain `Table` of named columns.

`formats.py` has `read_table` and the list of formats. A new format is one function from a
`Source` to a `Table`, and one entry in that list.
"""
