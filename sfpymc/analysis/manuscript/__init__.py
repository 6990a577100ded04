"""What goes into a paper: a LaTeX table, a paragraph on the methods, and its references."""
