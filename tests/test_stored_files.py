"""Files that a release wrote must open whole for ever, and there must be one for every kind of record."""

import json
import re
import zipfile
from functools import cache
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from own_classes import ENV
from stored_models import CORNERS, MODELS, QUESTIONS, records_in, table
from support import close, quietly

import gamformula as gf
from gamformula.families import LINKS
from gamformula.formula.coding import Contrast
from gamformula.models.saving import BUILDERS
from gamformula.storage.design import SOURCES
from gamformula.storage.values import KINDS

SAVED = Path(__file__).parent / "saved"
ANSWERED = sorted(path for folder in SAVED.glob("*/*/answers.json") for path in folder.parent.glob("*.gam"))


@cache
def answers_in(folder):
    return json.loads((folder / "answers.json").read_text())


@pytest.mark.filterwarnings("ignore::gamformula.ModelWarning")
@pytest.mark.parametrize("path", ANSWERED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_answers_as_it_did_and_can_be_saved_again(path, tmp_path):
    record = answers_in(path.parent)
    new = {name: np.array(values) for name, values in record["new"].items()}
    gf.load(path, ENV).save(tmp_path / "again.gam")
    for fit in (gf.load(path, ENV), gf.load(tmp_path / "again.gam", ENV)):
        for question, answer in record["models"][path.stem].items():
            found = np.asarray(QUESTIONS[question](fit, new), float).ravel()
            np.testing.assert_allclose(found, np.ravel(answer), rtol=1e-5, atol=1e-7, err_msg=question)


@pytest.fixture(scope="module")
def records():
    """Every record of every model that was stored in today's format."""
    found = []
    for path in (SAVED / "2").rglob("*.gam"):
        with zipfile.ZipFile(path) as file:
            found += records_in(json.loads(file.read("model.json")))
    return found


def values_of(entry, records):
    return {record[entry] for record in records if isinstance(record.get(entry), str)}


@pytest.mark.parametrize("mark", KINDS)
def test_every_basis_family_and_link_has_a_stored_file(mark, records):
    assert values_of(mark, records) == set(KINDS[mark])


def test_every_power_link_has_a_stored_file(records):
    links = [record for record in records if isinstance(record.get("link"), str)]
    assert {link.get("name", link["link"]) for link in links} == set(LINKS)


def test_every_kind_of_model_and_of_term_has_a_stored_file(records):
    assert values_of("kind", records) == {*SOURCES, *(schema.kind for schema in BUILDERS)}
    assert values_of("coding", records) == set(get_args(Contrast))


def test_the_manual_names_every_entry(records):
    page = (Path(__file__).parents[1] / "docs" / "format.md").read_text(encoding="utf-8")
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))
    assert not {entry for record in records for entry in record} - named


def test_the_means_that_format_1_lacks_are_inferred_or_guessed():
    older, fit = gf.load(CORNERS / "interactions.gam"), MODELS["interactions"](table())
    band = ["estimate", "se", "lower", "upper"]
    close(older.effect("g")[band], fit.effect("g")[band])
    with pytest.warns(gf.ModelWarning, match="without the training means of 'yes'"):
        slope = older.effect("x", 1.0, 1)["estimate"]
    close(slope, fit.coef["x"] + fit.coef["x:yesTRUE"] / 2)


def test_separation_is_read_from_the_warnings_of_format_1():
    older, fit = gf.load(CORNERS / "separated.gam"), quietly(MODELS["separated"], table())
    close(
        older.effect("x", scale="response")["estimate"], fit.effect("x", scale="response")["estimate"], 1e-4
    )


def test_the_users_attributes_come_back_from_format_1():
    family = gf.load(CORNERS / "own-family.gam", ENV).family
    assert (family.unit, family.a, family.others) == (2.0, [1, (2, "three")], {"link": LINKS["sqrt"]})
    assert gf.load(CORNERS / "own-tweedie.gam", ENV).family.currency == "EUR"
