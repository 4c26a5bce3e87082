"""A table of forms, with a model that has learnt the toy language."""

import math
from unittest import mock

import pytest

from onmt_lmm import api
from onmt_lmm.cli import main
from onmt_lmm.search.runner import Runner
from tests import toy

CASES = {"de": "N;LOC;SG", "den": "N;ABL;SG"}
PERSONS = {"dim": "V;PST;1;SG", "dik": "V;PST;1;PL", "diler": "V;PST;3;PL"}


@pytest.fixture
def table(tmp_path):
    """It lacks bahçe and bekle, and has a noun whose stem changes."""
    stems = {"ev": "ev", "göl": "göl", "şehir": "şehir", "höbek": "hebeg"}
    rows = [(k, stem + end, tags) for k, stem in stems.items() for end, tags in CASES.items()]
    rows += [(k, k + end, tags) for k in ("gel", "gül") for end, tags in PERSONS.items()]
    return toy.write_lines(tmp_path / "target.tsv", map("\t".join, rows))


def printed(capsys, command, model, *options):
    main([command, "-model", *map(str, [model, *options])])
    return [line.split() for line in capsys.readouterr().out.splitlines()]


def test_a_term_takes_the_tables_form_that_the_sentence_needs(trained, table, tmp_path):
    sources = ["we wait in the house.", "I come from the house."]
    terms = toy.write_lines(tmp_path / "terms.tsv", ["home\thöbek"])
    english = toy.write_lines(tmp_path / "source.tsv", ["home\thouse\tN;SG"])
    tables = "-lexicon", table, "-lexicon", english
    found = toy.translate(trained(), tmp_path, sources, "-terms", terms, *tables)
    assert found == ["hebegde bekledik.", "hebegden geldim."]
    model = api.load(trained())
    assert model.translate(sources, terms={"house": "höbek"}, lexicon=table) == found
    right, own = [source for source, _ in toy.DEV], {**toy.NOUNS, **toy.VERBS}
    del own["Izmir"]
    assert model.translate(right, terms=own, lexicon=table) == model.translate(right)


def test_no_margin_hides_a_class_from_the_search_for_a_term(trained, table):
    model = api.load(trained())
    with mock.patch.object(Runner, "__call__", autospec=True, side_effect=Runner.__call__) as run:
        model.translate(["we wait in the house."], terms={"house": "höbek"}, lexicon=table)
    assert [call.args[-1].pruning for call in run.call_args_list] == [3, math.inf]


@pytest.mark.parametrize(
    ("word", "tags", "form", "origin"),
    [
        ("höbek", "N;LOC;SG", "hebegde", "lexicon"),
        ("evde", "NOUN|Case=Abl", "evden", "lexicon"),
        ("bekle", "V;1;PL", "bekledik", "training"),
        ("del", "V;PST;3;PL", "deldiler", "guess"),
    ],
)
def test_tags_spell_a_form(trained, table, capsys, word, tags, form, origin):
    options = "-lexicon", table, "-word", word, "-tags", tags
    ((text, *_, source),) = printed(capsys, "inflect", trained(), *options)
    assert (text, source) == (form, origin)


def test_a_word_needs_no_sentence_and_gets_only_its_own_forms(trained, table):
    model, verb = api.load(trained()), {"bekledim", "bekledik", "beklediler"}
    assert {form.text for form in model.forms("bekledik")} == verb
    assert {form.text for form in model.forms("deldim")} == {"deldim", "deldik", "deldiler"}
    assert model.forms("evde", like="gölden")[0].text == "evden"
    tagged = {form.text: form.tags for form in model.forms("bahçe", lexicon=table)}
    assert tagged == {"bahçede": "N;LOC;SG", "bahçeden": "N;ABL;SG"}
    ((_, word, _),) = model.features(["we wait in the lake."], ["gölde bekledik."])
    likely = {form.text: tags for form, tags in model.likely_forms(word, lexicon=table)}
    assert likely == {"bekle" + end: tags for end, tags in PERSONS.items()}
    assert len(model.inflect(word)) > len(likely)


def test_patterns_are_named(trained, table, capsys):
    lines = printed(capsys, "paradigms", trained(), "-lexicon", table)
    named = {line[1]: line[2] for line in lines if len(line) == 3 and ";" in line[2]}
    assert named.items() >= {(f"-{end}", tags) for end, tags in PERSONS.items()}
    assert {*named.values()} == {*CASES.values(), *PERSONS.values()}


@pytest.mark.parametrize(
    ("options", "cause"),
    [("-word ev -tags N", "-tags needs a -lexicon"), ("-like evde", "give -sentence, or -word")],
)
def test_options_that_do_not_go_together_are_refused(options, cause):
    with pytest.raises(SystemExit, match=cause):
        main(["inflect", "-model", "lmm.pt", *options.split()])
