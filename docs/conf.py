"""Sphinx's settings for `make docs`."""

import inspect

import fastlinreg

project = html_title = "fastlinreg"
release = fastlinreg.__version__
html_theme = "furo"
html_show_copyright = False

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_enable_extensions = ["dollarmath", "substitution"]
myst_heading_anchors = 3

default_role = "py:obj"
# Both keep a line that describes several names whole.
napoleon_use_param = False
napoleon_custom_sections = [("Attributes", "params_style")]
autodoc_typehints = "none"  # the docstrings give the types, without private names
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, RegressorMixin, _MetadataRequester",
    "exclude-members": ", ".join(f"set_{method}_request" for method in ("fit", "partial_fit", "predict", "score")),
}
toc_object_entries_show_parents = "hide"

# api.md shows the package, and then each module in its __all__.
public = [fastlinreg, *filter(inspect.ismodule, (getattr(fastlinreg, name) for name in fastlinreg.__all__))]
myst_substitutions = {
    "modules": "\n".join(
        f"## {module.__name__}\n```{{eval-rst}}\n.. automodule:: {module.__name__}\n```" for module in public
    )
}
