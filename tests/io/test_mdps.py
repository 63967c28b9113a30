import numpy as np
import pytest

from decopt import InputError, TabularMDP
from decopt.io.tables.cells import Layout
from decopt.io.tables.mdps import read_mdp

HEADER = "state,action,next state,probability,reward\n"
GAMBLE = HEADER + "a,safe,a,1,1\na,bold,b,.25,0\na,bold,a,.75,0\nb,safe,b,1,9\nb,bold,a,1,0\n"


@pytest.fixture
def read(tmp_path):
    def read(text, horizon=4, start="a", terminal=(), **layout):
        (tmp_path / "mdp.csv").write_text(text)
        return read_mdp(tmp_path / "mdp.csv", horizon, start, Layout(**layout), terminal)

    return read


def test_a_table_gives_the_mdp_of_its_arrays(read):
    transitions = [[[1, 0], [0.75, 0.25]], [[0, 1], [1, 0]]]
    expected = TabularMDP(transitions, [[1, 0], [9, 0]], [1, 0], horizon=4)
    rows = [line.split(",") for line in GAMBLE.splitlines()]
    backwards = "\n".join(",".join(row[::-1]) for row in rows).replace("next state", "Next_State")
    renamed = GAMBLE.replace(HEADER, "s,a,t,p,r,note\n")
    for mdp in (read(GAMBLE), read(backwards), read(renamed, columns="s,a,t,p,r")):
        assert (mdp.state_names, mdp.action_names) == (("a", "b"), ("safe", "bold"))
        np.testing.assert_array_equal(mdp.q_values, expected.q_values)


def test_each_column_has_its_own_unit(read):
    assert read(HEADER + "a,go,a,40%,$10\na,go,a,60%,$5\n", horizon=1).optimal_value == 7


def test_the_start_is_asked_for_unless_one_state_has_rows(read):
    with pytest.raises(InputError, match='--start with one of "a", "b"'):
        read(GAMBLE, start=None)
    mdp = read(HEADER + "a,go,out,0.5,2\na,go,a,0.5,0\n", 3, None, ["out"])
    assert mdp.optimal_value == 2 * (1 - 0.5**3)


@pytest.mark.parametrize("target", ["a", "out", ""])
@pytest.mark.parametrize(
    ("heading", "yes", "no"),
    [("done", "True", "False"), ("Terminated", 1, 0), ("isDone", "y", "")],
)
def test_a_column_of_endings_ends_the_episode(read, target, heading, yes, no):
    text = f"{HEADER[:-1]},{heading},Notes\na,go,{target},0.5,2,{yes},won\na,go,a,0.5,0,{no},\n"
    for mdp in (read(text, 3), read(text, 3, columns=f"{HEADER[:-1]},{heading}")):
        assert mdp.optimal_value == 2 * (1 - 0.5**3)
        assert len(mdp.state_names) == mdp.shape[1] == 2


def test_an_archive_gives_its_noise_and_nothing_in_it_is_passed_over(tmp_path):
    path, arrays = tmp_path / "mdp.npz", {"transitions": [[[1]]], "rewards": [[0.5]]}
    np.savez(path, **arrays, initial=[1], noise="fixed")
    assert read_mdp(path, 2, None, Layout()).total_range == (1, 1)
    np.savez(path, **arrays, initial=[1], discount=0.9)
    with pytest.raises(InputError, match="discount"):
        read_mdp(path, 2, None, Layout())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GAMBLE.replace(".75", ".7"), '"bold" in state "a" sum to 0.95'),
        (GAMBLE.replace("b,bold,a,1,0\n", ""), '"bold" in state "b" sum to 0'),
        (GAMBLE.replace(",9", ",much"), r'transition 4 \(b, safe, b\), "reward"'),
        (GAMBLE.replace("b,safe,b", "b,,b"), "transition 4 has no action"),
        (HEADER + "a,go,a,2,0\na,go,a,-1,0\n", "probability 2"),
        (GAMBLE.replace("probability", "p"), "--columns"),
        (GAMBLE.replace("bold,b,", "bold,B,"), 'leads to "B".*--terminal "B"'),
        (GAMBLE.replace("bold,b,", "bold,,"), "no next state"),
        (HEADER[:-1] + ",cost\na,go,a,1,0,3\n", '"cost", which may change'),
        (HEADER[:-1] + ",done\na,go,a,1,0,maybe\n", '"maybe" for done'),
        (HEADER, "a header alone"),
    ],
)
def test_a_bad_table_names_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_text_under_the_name_of_an_archive_is_not_called_a_pickle(tmp_path):
    (tmp_path / "mdp.npz").write_text(GAMBLE)
    with pytest.raises(InputError, match="not a zip file"):
        read_mdp(tmp_path / "mdp.npz", 2, None, Layout())
