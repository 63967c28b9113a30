import json
import math
import os
from dataclasses import replace

import numpy as np
import pytest

from decopt import FiniteClass, InputError, dec, load, regret_lower_bound, save, verify
from decopt.store.claims import RESULTS
from tests.campaigns import saved as campaigns
from tests.oracles.hard_classes import WITH_DISTRIBUTIONS, hard_class

COINS = FiniteClass.bernoulli([[0.5, 0.5], [0.6, 0.5], [0.5, 0.6]])


def name_of(path):
    return f"{path.parent.name}/{path.stem}"


def edited(tmp_path, sample, **changes):
    (path,) = (
        path for path in campaigns.SAMPLES if path.stem == sample and "1" in path.parent.name
    )
    (tmp_path / "edited.json").write_text(json.dumps(json.loads(path.read_text()) | changes))
    return tmp_path / "edited.json"


@pytest.mark.parametrize("path", campaigns.SAMPLES, ids=name_of)
def test_files_of_each_version_load_and_verify(path):
    result = load(path)
    assert verify(result)
    assert result.value == float(json.loads(path.read_text())["value"])


def test_there_is_a_sample_of_each_claim():
    claims = {json.loads(path.read_text())["claim"] for path in campaigns.SAMPLES}
    assert claims == set(RESULTS.forms)


def test_the_manual_names_every_claim_and_every_key():
    page = (campaigns.SAMPLES[0].parents[3] / "docs/reference/file-format.md").read_text()
    for path in campaigns.SAMPLES:
        document = json.loads(path.read_text())
        for word in (document["claim"], *document, *document.get("class", ())):
            assert f"`{word}`" in page or f'"{word}"' in page, path.name


def test_version_1_ignores_the_keys_that_version_2_refuses(tmp_path):
    assert verify(load(edited(tmp_path, "dec", author="me", policies="mine")))
    assert verify(load(edited(tmp_path, "dec", version=2)))
    with pytest.raises(InputError, match=r'"author" is unknown.*upgrade'):
        load(edited(tmp_path, "dec", version=2, author="me"))


@pytest.mark.parametrize("method", ["change-of-measure", "localized"])
@pytest.mark.parametrize("noise", WITH_DISTRIBUTIONS)
def test_a_lower_bound_comes_back_the_same(tmp_path, noise, method):
    classes = (hard_class(np.random.default_rng(seed), noise)[0] for seed in range(99))
    models = next(models for models in classes if 1e-3 < models.max_gap < models.means.max() < 1)
    result = regret_lower_bound(models, 20, method=method)
    save(result, tmp_path / "bound.json")
    loaded = load(tmp_path / "bound.json")
    assert repr(loaded) == repr(result)
    assert verify(loaded)
    np.testing.assert_array_equal(loaded.prior, result.prior)
    np.testing.assert_array_equal(loaded.models.means, models.means)


def test_names_stay_text(tmp_path):
    names = ['"; import os', "\x1b[2Jµ"]
    save(dec(FiniteClass(np.eye(2), model_names=names), 1.0), tmp_path / "dec.json")
    loaded = load(tmp_path / "dec.json")
    assert list(loaded.models.model_names) == names
    assert "\x1b" not in repr(loaded) + repr(verify(replace(loaded, upper=-9.0, value=-9.0)))


def test_a_false_claim_loads_and_is_rejected(tmp_path):
    assert not verify(load(edited(tmp_path, "change-of-measure", value=0.4, lower=0.4)))
    assert not verify(load(edited(tmp_path, "dec", prior=[0, -1, -1])))


def test_weights_mean_their_normalisation(tmp_path):
    assert verify(load(edited(tmp_path, "change-of-measure", p=[3, 3], prior=[0, 7, 7])))


@pytest.mark.slow
def test_damaged_files_raise_nothing_but_input_errors():
    fates = [campaigns.check_damaged_file(seed) for seed in range(600)]
    assert set(fates) == {"Refused", "Rejected", "Verified"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 99}, "Upgrade decopt"),
        ({"format": "other"}, "has the format 'other'"),
        ({"claim": "upper"}, "choose from"),
        ({"class": None}, "class is missing"),
        ({"gamma": "4"}, "gamma is a str"),
        ({"gamma": 10**400}, "not a finite float"),
        ({"lower": math.nan}, "not a finite float"),
        ({"p": ["0.5", "0.5"]}, "not all numbers"),
        ({"p": [True, False]}, "not all numbers"),
        ({"p": [10**400, 1]}, r"p\[0\]"),
        ({"p": [1]}, r"shape \(2\)"),
        ({"p": json.loads("[" * 200 + "]" * 200)}, "not 1-D"),
        ({"active": [1, 1, 1]}, "give a bool"),
        ({"reference": {"member": 3}}, "from 0 to 2"),
        ({"reference": {"outside": [0.5, 1.5]}}, "Bernoulli means"),
        ({"reference": {"mixture": [-1, 1, 1]}}, "probabilities lie in"),
        ({"reference": {}}, "0 keys"),
    ],
)
def test_damage_is_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"edited.json.*{message}"):
        load(edited(tmp_path, "dec", **changes))


@pytest.mark.parametrize("content", [b"", b"\x80\x04\x95\xff", b"[" * 10**5, b"9" * 10**5], ids=len)
def test_bad_bytes(tmp_path, content):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(InputError, match="not JSON"):
        load(tmp_path / "bad.json")


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    result, path = dec(COINS, 4.0), tmp_path / "dec.json"
    save(result, path)
    before = path.read_bytes()
    for spoiled in (replace(result, lower=math.nan), replace(result, searched=True), "text"):
        with pytest.raises(InputError):
            save(spoiled, path)

    def interrupted(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupted)
    with pytest.raises(KeyboardInterrupt):
        save(dec(COINS, 5.0), path)
    assert path.read_bytes() == before
    assert os.listdir(tmp_path) == ["dec.json"]
