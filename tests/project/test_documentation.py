"""The examples in docstrings and in docs/examples run. (pytest collects those in Markdown itself.)"""

import doctest
import runpy
from pathlib import Path

import pytest

import fastlinreg

EXAMPLES = sorted((Path(__file__).parents[2] / "docs" / "examples").glob("*.py"))


@pytest.mark.parametrize("name", fastlinreg.__all__)
def test_public_names_have_docstrings_whose_examples_run(name):
    docstring = getattr(fastlinreg, name).__doc__
    assert docstring
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(doctest.DocTestParser().get_doctest(docstring, {}, name, None, 0)).failed


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example_scripts(path, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [path.name])
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out
