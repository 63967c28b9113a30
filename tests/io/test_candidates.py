import pytest

from decopt import InputError
from decopt.io.tables.candidates import read_candidates, terms
from decopt.io.tables.cells import Layout


@pytest.fixture
def read(tmp_path):
    def write_and_read(*lines, **layout):
        (path := tmp_path / "runs.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_candidates(path, Layout(**layout))

    return write_and_read


def runs(*levels):
    return ["run,factor", *(f"r{at},{level}" for at, level in enumerate(levels))]


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["sea water", "Sea  Water", "oil"], ["sea water", "sea water", "oil"]),
        (["\u00e9ther", "e\u0301ther", "oil"], ["\u00e9ther", "\u00e9ther", "oil"]),
        (["1-butanol", "2-butanol", "2B"], ["1-butanol", "2-butanol", "2B"]),
        (["oil", "oil.", "\uff4fil\u200b"], ["oil"] * 3),
        (["+", "-", "Na"], ["+", "-", "Na"]),
    ],
)
def test_levels(read, cells, levels):
    assert read(*runs(*cells)).factor.tolist() == levels


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["Co", "CO", "Fe"], '"Co" and "CO"'),
        (["5 mg", "1 g"], "one unit"),
        (["1A", "2A", "3A"], "a quantity or a code"),
        (["10", "2O", "30"], '"2O"'),
        (["oil", "n/a", "oil"], 'n/a for "r1"'),
        (["ok", "check the pump", "ok"], '"factor" holds free text'),
    ],
)
def test_doubtful_levels_are_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(*runs(*cells))


def test_each_factor_has_its_own_units_and_remarks_are_none(read):
    lines = ["run,heat,salt,Comments", "a,20,5%,ok", "b,60,10%,", "c,60,5%,ok"]
    assert read(*lines).to_dict("list") == {"heat": [20, 60, 60], "salt": [0.05, 0.1, 0.05]}
    with pytest.raises(InputError, match='"Overall", which looks like'):
        read(*lines, "Overall,46.7,6.7%")


def test_a_shared_unit_moves_to_the_heading(read):
    assert read(*runs("5 mg", "10 mg", "20mg")).to_dict("list") == {"factor (mg)": [5, 10, 20]}


def test_one_column_is_a_factor(read):
    assert read("heat", "20", "30").heat.tolist() == [20, 30]
    frame = read("solvent", "oil", "water")
    assert terms(frame, "linear", frame).to_numpy().tolist() == [[1, 0], [1, 1]]


def test_a_target_takes_the_candidates_spelling(read):
    candidates, target = read(*runs("oil", "oil", "water")), read(*runs("Water"))
    assert terms(target, "linear", candidates).to_numpy().tolist() == [[1, 1]]
