"""Sphinx settings. Build with ``make docs``."""

project = "decopt"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = "decopt"
exclude_patterns = ["_build"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
autodoc_default_options = {"members": True}
# A shape such as (policies, contexts) is no link, however many attributes share its words.
suppress_warnings = ["ref.python"]
