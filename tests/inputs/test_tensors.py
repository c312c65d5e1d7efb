"""PyTorch's tensors give what NumPy arrays of the same numbers give."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import KFold
from support.entry_points import ENTRIES, coefficients, each_entry
from support.problems import plain

import fastlinreg
from fastlinreg._data.convert import as_matrix

torch = pytest.importorskip("torch")

FORMS = {
    "plain": torch.tensor,
    "gradient": lambda values: torch.tensor(values, requires_grad=True) * 1,
    "parameter": lambda values: torch.nn.Parameter(torch.tensor(values)),
    "strided": lambda values: torch.tensor(np.stack([values, values], axis=-1))[..., 0],
    "negated": lambda values: torch.tensor(-1j * values).conj().imag,
    "float16": lambda values: torch.tensor(values).half(),
    "bfloat16": lambda values: torch.tensor(np.stack([values, values], -1), requires_grad=True).bfloat16()[..., 0],
}
each_form = pytest.mark.parametrize("form", FORMS)


def both(form, *arrays):
    """Return tensors, and the numbers that they hold."""
    tensors = [FORMS[form](array) for array in arrays]
    return tensors, [np.array(tensor.tolist()) for tensor in tensors]


@each_entry
@pytest.mark.parametrize("form", ["gradient", "bfloat16"])
def test_every_entry_point(name, form):
    entry, found = ENTRIES[name], []
    for X, y, weights in both(form, *plain(), np.linspace(1, 2, 120)):
        found.append(coefficients(entry.fit(X, y, **({"sample_weight": weights} if "weights" in entry.takes else {}))))
    assert_allclose(*(np.append(*each).astype(float) for each in found), rtol=10 * entry.noise, atol=entry.noise)


@each_form
@pytest.mark.parametrize("shape", [(120, 4), (10, 80)])
def test_fit_predict_and_score(form, shape):
    tensors, (X, y, weights) = both(form, *plain(*shape), np.linspace(1, 2, shape[0]))
    centered = X - np.average(X, axis=0, weights=weights)
    coef = np.linalg.solve(centered.T @ (weights[:, None] * centered) + np.eye(shape[1]), centered.T @ (weights * y))
    predicted = centered @ coef + np.average(y, weights=weights)
    for model in (fastlinreg.Ridge().fit(*tensors), fastlinreg.ridge(*tensors[:2], sample_weight=tensors[2])):
        assert_allclose(model.predict(tensors[0]), predicted, rtol=1e-7, strict=True)
        assert model.score(*tensors) == pytest.approx(r2_score(y, predicted, sample_weight=weights))
    assert_array_equal(tensors[0].tolist(), X)


@each_form
def test_classifiers_and_scorers(form):
    X, y = plain()
    data = both(form, X, (y > y.mean()).astype(float), np.linspace(1, 2, 120))
    for model in (
        fastlinreg.RidgeClassifierCV(cv=3, class_weight="balanced"),
        fastlinreg.RidgeCV(cv=KFold(3, shuffle=True, random_state=0), scoring=make_scorer(r2_score)),
    ):
        assert_allclose(*([*model.fit(*each).score_path_, model.score(*each)] for each in data))


@each_form
def test_stacks(form):
    rng = np.random.default_rng(0)
    tensors, (X, y, weights) = both(form, rng.normal(size=(2, 3, 30, 4)), *rng.uniform(1, 2, (2, 2, 3, 30)))
    roots = np.sqrt(weights)
    want = (np.linalg.pinv(X * roots[..., None]) @ (y * roots)[..., None])[..., 0]
    fit = fastlinreg.ols(*tensors[:2], sample_weight=tensors[2], fit_intercept=False)
    assert_allclose(fit.coef, want)
    assert_allclose(fit.predict(tensors[0]), (X @ want[..., None])[..., 0])
    assert_allclose(fit.score(*tensors), fit.score(X, y, weights))
    assert_allclose(fastlinreg.lstsq(*tensors[:2], rcond=1e-9)[0], (np.linalg.pinv(X) @ y[..., None])[..., 0])


@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "int32", "int16", "int8", "uint8", "bool"])
def test_ordinary_dtypes_are_read_in_place(dtype):
    tensor = torch.ones(8, 6, dtype=getattr(torch, dtype)).T[::2]
    assert as_matrix(tensor, "X").plain.ctypes.data == tensor.data_ptr()


def test_float32_gives_float32():
    X, y = (torch.tensor(values).float() for values in plain())
    assert fastlinreg.ols(X, y).coef.dtype == fastlinreg.lstsq(X, y)[0].dtype == np.float32


def test_every_bfloat16_is_read_exactly():
    tensor = torch.arange(-(2**15), 2**15).to(torch.int16).view(torch.bfloat16)
    assert_array_equal(as_matrix(tensor, "X").dense()[:, 0], tensor.float().numpy())


def test_bfloat16_is_read_a_slice_at_a_time():
    X = torch.randn(400_000, 40, generator=torch.Generator().manual_seed(0)).bfloat16()
    fastlinreg.ols(X[:100], X[:100, 0])
    tracemalloc.start()
    fastlinreg.ols(X, X[:, 0]).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.numel()


def test_the_rounding_of_bfloat16_is_not_a_feature():
    X, y = plain(500, 2)
    X, y = torch.tensor(np.c_[X, X @ [0.3, 0.7]]).bfloat16(), torch.tensor(y)
    assert (fastlinreg.ols(X, y).rank, fastlinreg.ols(X.float(), y).rank) == (2, 3)
    assert fastlinreg.ols(torch.stack([X, X]), torch.stack([y, y])).rank.tolist() == [2, 2]


def test_lstsq_passes_complex_and_empty_tensors_to_numpy():
    a = torch.tensor([[1j, 0], [0, 2]], requires_grad=True)
    assert_allclose(fastlinreg.lstsq(a.conj(), torch.ones(2))[0], [1j, 0.5])
    assert fastlinreg.lstsq(torch.ones(0, 2).bfloat16(), torch.ones(0))[0].shape == (2,)


@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
@pytest.mark.parametrize("call", [fastlinreg.ols, fastlinreg.Ridge().fit, fastlinreg.RidgeClassifier().fit])
@pytest.mark.parametrize(
    ("spoil", "cure"),
    [
        (lambda tensor: tensor.to("meta"), "cpu"),
        (lambda tensor: tensor.to_sparse(), "to_dense"),
        (lambda tensor: tensor.to(torch.float8_e5m2), "float"),
    ],
)
def test_unreadable_tensors_say_what_to_call(call, name, spoil, cure):
    data = {"X": torch.eye(4), "y": torch.arange(4.0), "sample_weight": torch.ones(4)}
    with pytest.raises(TypeError, match=rf"Pass {name}\.{cure}\(\)"):
        call(**data | {name: spoil(data[name])})


def test_other_refusals():
    with pytest.raises(TypeError, match=r"X\.cpu\(\)"):
        fastlinreg.ols(torch.ones(2, 5, 3, device="meta"), torch.ones(2, 5))
    with pytest.raises(ValueError, match="X contains NaN at row 1"):
        fastlinreg.ols(torch.tensor([1, np.nan, 2]).bfloat16(), [1, 2, 3])
