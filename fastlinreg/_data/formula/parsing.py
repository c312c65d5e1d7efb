"""A formula's terms, as formulaic parses them, and what each name in them refers to."""

import ast
import builtins
import copy
import types
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from fastlinreg._data.formula import transforms
from fastlinreg._data.formula.factors import Factor, variable
from fastlinreg._data.formula.table import Table

Term = tuple[int, ...]  # the places of its factors

_COLUMN_ONE = "the column named 1"  # formulaic would take its own name for the intercept


class Options(NamedTuple):
    """The arguments of ``C(x, ...)``."""

    contrasts: Any = None
    levels: Any = None


class Parsed(NamedTuple):
    text: str
    factors: list[Factor]
    options: list[Options]  # for each factor
    targets: list[int]
    terms: list[Term]  # by degree
    effects: list[Term]
    has_intercept: bool
    endog: list[Term]  # If there are instruments, `terms` ends with these and then with those.
    instruments: list[Term]


def parse(text: str, table: Table, scope: Mapping[str, Any], absorbed: Sequence[str], reserved: set[str]) -> Parsed:
    """The `absorbed` columns are effects. A dot leaves out those, the `reserved` ones and the targets' columns."""
    reader = _Reader(table, scope)
    main, first_stage = _without_first_stage(text)
    left, _, effects = _sides(main, [])
    targets = [reader.term(term) for term in left]
    if not targets or any(len(term) != 1 for term in targets):
        raise ValueError(f"The left of {text!r} must be a target, or several joined by +. For a product, use I(a * b).")
    labels = [reader.term(term, as_labels=True) for term in effects if term != "1"]
    if labels and absorbed:
        raise ValueError("Give the fixed effects either after | or in absorb, not in both.")
    labels += [(reader.place(name, is_name=True, as_labels=True),) for name in absorbed]
    endog, instruments = ([], []) if first_stage is None else _stage_terms(reader, first_stage)
    used = reserved.union(*(factor.columns for factor in reader.factors))
    right = _sides(main, [name for name in table.labels if name not in used])[1]
    terms = [reader.term(term) for term in right if term != "1"]
    if any(set(term) == set(other) for term in endog for other in terms + instruments):
        raise ValueError(f"In {text!r}, an endogenous term is also among the other regressors or the instruments.")
    instruments = [term for term in instruments if set(term) not in map(set, terms)]  # X is its own instrument.
    every, has_intercept = terms + endog + instruments, len(terms) < len(right)
    own = [k for (k,) in targets]
    return Parsed(text, reader.factors, reader.options, own, every, labels, has_intercept, endog, instruments)


def _without_first_stage(text: str) -> tuple[str, str | None]:
    """Split off a last part of the form ``| endog ~ instruments``, which formulaic does not know."""
    from formulaic.errors import FormulaicError
    from formulaic.parser.algos import tokenize

    try:
        operators = [token for token in tokenize(text) if token.kind is token.Kind.OPERATOR]
    except FormulaicError:  # `_sides` explains it
        return text, None
    marks = [
        (mark, text.index(mark, token.source_start)) for token in operators for mark in token.token if mark in "~|"
    ]
    if len(marks) < 3 or [mark for mark, _ in marks[-2:]] != ["|", "~"]:
        return text, None
    return text[: marks[-2][1]], text[marks[-2][1] + 1 :]


def _stage_terms(reader: _Reader, text: str) -> tuple[list[Term], list[Term]]:
    endog, instruments, _ = ([reader.term(term) for term in side if term != "1"] for side in _sides(text, []))
    return endog, instruments


def _sides(text: str, in_dot: list[str]) -> tuple[Any, Any, Any]:
    """Return the terms of the targets, the regressors and the effects."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    context = {"__formulaic_variables_available__": [_COLUMN_ONE if name == "1" else name for name in in_dot]}
    try:
        formula: Any = Formula.from_spec(text.replace("`1`", f"`{_COLUMN_ONE}`"), context=context)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"The formula {text!r} cannot be parsed: {str(error).splitlines()[0]}") from None
    if not hasattr(formula, "lhs") or isinstance(formula.lhs, tuple):
        raise ValueError(f'A formula has the form "y ~ x + z", or "y ~ x + z | effects", but this is {text!r}.')
    parts = formula.rhs if isinstance(formula.rhs, tuple) else (formula.rhs, [])
    if len(parts) > 2:
        raise ValueError(f"The formula {text!r} has more than one |. Join its fixed effects with +.")
    return formula.lhs, *parts


class _Reader:
    """Collects the distinct factors."""

    def __init__(self, table: Table, scope: Mapping[str, Any]) -> None:
        self.table, self.scope = table, scope
        self.factors: list[Factor] = []
        self.options: list[Options] = []
        self._places: dict[tuple[str, bool, bool], int] = {}

    def term(self, term: Any, *, as_labels: bool = False) -> Term:
        if any(factor.eval_method.value == "literal" for factor in term.factors):
            raise ValueError(f"The term {term} has a number as a factor. Put arithmetic inside I().")
        return tuple(
            self.place(factor.expr, is_name=factor.eval_method.value == "lookup", as_labels=as_labels)
            for factor in term.factors
        )

    def place(self, text: str, *, is_name: bool, as_labels: bool) -> int:
        text = text.replace(_COLUMN_ONE, "1")
        if (key := (text, is_name, as_labels)) not in self._places:
            self._places[key] = len(self.factors)
            factor, options = (Factor(text, (text,), None, {}, {}, False), Options()) if is_name else self._read(text)
            for name in factor.columns:
                self.table[name]  # refuses a missing column
            self.factors.append(factor._replace(is_declared=True) if as_labels and factor.code else factor)
            self.options.append(options)
        return self._places[key]

    def _read(self, text: str) -> tuple[Factor, Options]:
        from formulaic.utils.code import sanitize_variable_names

        quoted: dict[str, str] = {}
        tree: Any = ast.parse(sanitize_variable_names(text, {}, quoted, template="_quoted_{}"), mode="eval").body
        options, label = Options(), text
        if is_declared := _is_call(tree, "C") and bool(tree.args):
            options, tree = self._options(tree, text), tree.args[0]
            label = f"C({ast.unparse(tree)})"
            for alias in sorted(quoted, key=len, reverse=True):
                label = label.replace(alias, quoted[alias])
        names = _Names(text, self.table, self.scope, quoted, tree)
        code = ast.unparse(names.visit(tree))
        if not names.columns:
            raise ValueError(f"{text} uses no column of the frame. Add its values to the frame as a column.")
        own = None if code == variable(0) else code
        return Factor(label, tuple(names.columns), own, names.values, names.modules, is_declared), options

    def _options(self, call: ast.Call, text: str) -> Options:
        """formulaic's contrasts come first, since the caller may have imported patsy's under the same names."""
        rest = ast.unparse(ast.Call(call.func, call.args[1:], call.keywords))
        try:
            options: Options = eval(rest, {**self.scope, **transforms(), "C": Options})
        except Exception as error:
            raise ValueError(f"{text} cannot be evaluated: {error}") from error
        return options


def _is_call(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == name


class _Names(ast.NodeTransformer):
    """Numbers an expression's columns, and keeps what else it names, so that it can be evaluated anywhere later."""

    def __init__(self, text: str, table: Table, scope: Mapping[str, Any], quoted: dict[str, str], tree: Any) -> None:
        self.text, self.table, self.scope, self.quoted = text, table, scope, quoted
        self.columns: list[str] = []
        self.values: dict[str, Any] = {}
        self.modules: dict[str, str] = {}
        nodes = list(ast.walk(tree))
        self.called = {node.func for node in nodes if isinstance(node, ast.Call)}
        self.bound = {node.arg for node in nodes if isinstance(node, ast.arg)}
        self.bound |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}

    def _column(self, name: str) -> ast.Name:
        if name not in self.columns:
            self.columns.append(name)
        return ast.Name(variable(self.columns.index(name)), ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _is_call(node, "Q") and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
            return self._column(str(node.args[0].value))
        if _is_call(node, "C"):
            raise ValueError(f"In {self.text}, C() must have a column first, and cannot be inside an expression.")
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        """A name that is called is a function, even if a column or a variable has it too, as `scale` may."""
        name, is_called = node.id, node in self.called
        if name in self.bound:
            return node
        if name in self.quoted or (name in self.table.labels and not is_called):
            return self._column(self.quoted.get(name, name))
        if name in self.scope and (not is_called or callable(self.scope[name])):
            if isinstance(value := self.scope[name], types.ModuleType):
                self.modules[name] = value.__name__
            else:  # a copy, so that a later change to it cannot change the predictions
                self.values[name] = value if callable(value) else copy.deepcopy(value)
        elif name not in transforms() and not hasattr(builtins, name):
            if is_called:
                raise ValueError(f"{self.text} calls {name}, which is not a function where the fit was called.")
            return self._column(name)
        return node
