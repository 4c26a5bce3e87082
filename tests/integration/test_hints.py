import random

import pytest

from onmt_lmm import api
from onmt_lmm.errors import InputError
from tests import toy


def invented(count, seed):
    """Nouns whose two sides have nothing in common, each in two of the toy language's pairs."""
    chance, pairs = random.Random(seed), []
    for _ in range(count):
        ours, theirs = ("".join(chance.choices(each, k=5)) for each in ("aghnouy", "bdeiklmr"))
        houses = [pair for pair in toy.TRAIN if "house" in pair[0]]
        for source, target in chance.sample(houses, 2):
            pairs.append((source.replace("house", ours), f"{theirs} {target[2:]}"))
    return pairs


def corpus(folder, pairs):
    paths = [toy.write_lines(folder / f"rare.{n}", side) for n, side in enumerate(zip(*pairs))]
    return {"rare": {"path_src": str(paths[0]), "path_tgt": str(paths[1])}}


@pytest.fixture(scope="module")
def model(bpe, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dictionary")
    options = {"data": corpus(folder, invented(400, 0)), "train_steps": 200, "linear_decay": 0.3}
    toy.train(bpe, folder, "-decoder_type", "lmm", **options)
    return folder / "model_step_200.pt"


def nouns_right(model, pairs):
    sources, targets = zip(*pairs)
    found = api.load(model).translate([*sources])
    return sum(ours.split()[0] == theirs.split()[0] for ours, theirs in zip(found, targets))


def test_a_word_that_the_weights_never_saw_is_taken_from_the_dictionary(bpe, model, tmp_path):
    new, again = invented(20, 1), f"-train_from {model} -reset_optim all -learning_rate 0".split()
    toy.train(bpe, tmp_path, *again, data=corpus(tmp_path, [*invented(100, 0), *new]))
    tuned = tmp_path / "model_step_2.pt"
    assert nouns_right(model, new[::2]) == 0 and nouns_right(tuned, new[::2]) >= 18
    assert nouns_right(tuned, invented(400, 0)[-20:]) >= 18
    assert not any(target.split()[0].encode() in tuned.read_bytes() for _, target in new)


def test_an_ensemble_needs_hints_for_all_of_its_models_or_for_none(bpe, trained, tmp_path):
    toy.train(bpe, tmp_path, "-decoder_type", "lmm", "-lmm_dictionary", "false")
    with pytest.raises(InputError, match="-lmm_dictionary differ"):
        toy.translate(trained(), tmp_path, ["x"], "-model", trained(), tmp_path / "model_step_2.pt")
