"""From a file of any supported format to a plain `Table` of named columns."""
