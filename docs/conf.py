"""Sphinx settings. Building the manual runs its tutorials."""

import logging

# The theme turns on INFO messages for every library.
for name in ("arviz", "pytensor", "traitlets"):
    logging.getLogger(name).setLevel(logging.WARNING)

project = "sfpymc"
author = "The sfpymc developers"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "jupyter_execute"]
html_theme = "furo"
html_title = project
html_show_copyright = False
default_role = "literal"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_timeout = 600
nb_execution_raise_on_error = True
nb_execution_in_temp = True
nb_output_stderr = "remove"

autodoc_default_options = {
    "members": True,
    "exclude-members": "model_config, set_fit_request, set_predict_request, set_score_request",
}
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_custom_sections = [("Attributes", "params_style")]  # allows "a, b" on one line
