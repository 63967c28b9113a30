import pickle
from pathlib import Path

import numpy as np
import pytest

import decopt
from decopt import FiniteClass, InputError, ParametricClass, families, online, pac, structure
from decopt.core.frames import Tabular

MODELS, ARMS = ["<b>flat</b>", "$a$", "007"], ["=1+1", "2"]
MEANS = [[0.5, 0.45], [0.7, 0.5], [0.5, 0.7]]
COINS = FiniteClass.bernoulli(MEANS, model_names=MODELS, decision_names=ARMS)
AT = {"reference": "007"}
CALLS = {
    "dec": lambda: decopt.dec(COINS, 4.0),
    "curve": lambda: decopt.dec_curve(COINS, [1.0, 4.0]),
    "localized": lambda: decopt.localized_dec(COINS, 4.0, 0.3, **AT),
    "constrained": lambda: decopt.constrained_dec(COINS, 0.1, **AT),
    "pac": lambda: decopt.dec(COINS, 4.0, kind="pac", **AT),
    "ratio": lambda: decopt.information_ratio(COINS, [0.2, 0.4, 0.4]),
    "lower": lambda: decopt.regret_lower_bound(COINS, 20, method="change-of-measure"),
    "choice": lambda: online.UCB(COINS, rounds=5).act(),
    "covering": lambda: structure.fractional_covering(COINS, 0.1),
    "eluder": lambda: structure.eluder_dimension(COINS, 0.1),
    "allocation": lambda: structure.graves_lai(COINS, **AT),
    "design": lambda: pac.optimal_design(np.eye(2)),
    "cover": lambda: decopt.policy_cover(families.river_swim(3, 3), 10.0),
    "rates": lambda: families.reproduce("linear"),
    "rate": lambda: families.reproduce("linear").rates[0],
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.slow
def test_each_table_is_a_frame_that_keeps_the_names(call):
    result = CALLS[call]()
    for table in result._tables:
        frame = result.to_frame(table.by)
        assert frame.index.name == table.by
        assert frame.size
        assert set(frame.index) <= set({"model": MODELS}.get(table.by, frame.index))
    assert result.to_frame().equals(result.to_frame(result._tables[0].by))
    assert "<b>" not in result._repr_html_() + result.to_frame()._repr_html_()


def test_every_declared_column_is_an_attribute():
    kinds = Tabular.__subclasses__()
    assert len(kinds) > 20
    for kind in kinds:
        for _, names, columns in kind._tables:
            used = [*(() if callable(columns) else columns), *(names or "").split(".")[:1]]
            assert set(used) - {""} <= set(kind.__dataclass_fields__), kind


def test_the_frames_of_a_dec_hold_its_witnesses():
    result = decopt.dec(COINS, 4.0, **AT)
    assert result.to_frame().p.to_dict() == dict(zip(ARMS, result.p, strict=True))
    assert result.to_frame("model").prior.to_dict() == dict(zip(MODELS, result.prior, strict=True))
    assert result.to_frame("summary")[["gamma", "upper"]].values.tolist() == [[4, result.upper]]
    with pytest.raises(InputError, match="decision"):
        result.to_frame("arm")


def test_a_lower_bound_on_a_box_keeps_it_without_the_function(tmp_path):
    box = {"weight": (0.2, 0.8), "b": (0.3, 0.7)}
    models = ParametricClass(lambda theta: [theta["weight"], theta["b"]], box, noise="bernoulli")
    bound = decopt.regret_lower_bound(models, 50, method="change-of-measure")
    assert "weight in [0.2, 0.8], b in [0.3, 0.7]" in bound.statement()
    assert "hard models are weight=" in bound.statement()
    frame = bound.to_frame()
    assert frame.weight.sum() == pytest.approx(1)
    rows = [bound.models.model_names.index(name) for name in frame.index]
    assert frame[["theta[weight]", "b"]].to_numpy() == pytest.approx(bound.models.means[rows])
    decopt.save(bound, path := tmp_path / "bound.json")
    for again in (decopt.load(path), pickle.loads(pickle.dumps(bound))):
        assert again.statement() == bound.statement()
        assert again.to_frame().equals(frame)
        assert decopt.verify(again)
    path.write_text(path.read_text().replace("[0.3, 0.7]", "[0.0, 0.1]"))
    with pytest.raises(InputError, match="outside the bounds"):
        decopt.load(path)


def test_a_stored_bound_on_a_box_still_opens():
    bound = decopt.load(Path(__file__).parent.parent / "store/version3/staged-box.json")
    assert "for each a in [0.2, 0.8], b in [0.3, 0.7]" in bound.statement()
    assert [*bound.to_frame()] == ["weight", "a", "b"]
    assert decopt.verify(bound)


@pytest.mark.parametrize(
    ("models", "words"),
    [
        (decopt.LinearClass(np.eye(2), radius=1), "hard models are parameters ("),
        (FiniteClass.bernoulli(MEANS[1:]), "means (0.7, 0.5) with weight"),
        (FiniteClass.bernoulli(0.5 + np.eye(14) / 5), "(0.7 at position "),
    ],
)
@pytest.mark.slow
def test_a_lower_bound_never_names_a_model_by_its_index(models, words):
    method = "change-of-measure" if models.is_finite else "staged"
    assert words in decopt.regret_lower_bound(models, 20, method=method).statement()
