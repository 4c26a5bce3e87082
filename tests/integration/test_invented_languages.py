"""Features inflect in every kind of morphology. With -s, the test prints its figures."""

import pytest

from onmt_lmm import api
from onmt_lmm.study.morphology import TaggedWord
from onmt_lmm.study.transplants import measure_transplants
from tests import invented, toy

STEPS = 400


@pytest.mark.parametrize("language", invented.LANGUAGES)
def test_a_verb_takes_the_form_of_another_verbs_features(language, bpe, tmp_path):
    train, every = invented.corpus(language, 8)
    data = {
        f"path_{side}": str(toy.write_lines(tmp_path / side, [each[n] for each in train]))
        for n, side in enumerate(("src", "tgt"))
    }
    config = {name: value for name, value in bpe.items() if "subword" not in name}
    del config["transforms"]
    config |= {"data": {"corpus_1": data}, "save_data": str(tmp_path / "data")}
    config |= {f"{side}_vocab": str(tmp_path / f"vocab.{side}") for side in ("src", "tgt")}
    toy.call("build_vocab", "-config", toy.write_config(tmp_path / "c", config), "-n_sample", -1)
    sizes = {"hidden_size": 64, "word_vec_size": 64, "lmm_lemma_size": 64, "lmm_mlp_size": 64}
    schedule = {"train_steps": STEPS, "batch_size": 32, "learning_rate": 0.005, "linear_decay": 0.5}
    toy.train(config, tmp_path, decoder_type="lmm", **sizes, **schedule)

    model = api.load(tmp_path / f"model_step_{STEPS}.pt")
    sentences = model.features([each.source for each in every], [each.target for each in every])
    verbs = [TaggedWord(s[0], each.stem, (str(each.cell),)) for s, each in zip(sentences, every)]
    found = measure_transplants(model.spell, verbs, "the grammar")
    print(language, found)
    assert found.spelled.right >= 0.85 * len(every)
    assert found.across_stems.right >= 0.9 * found.across_stems.tried > 200
    assert all(value in (0, 1) for verb in verbs for value in verb.word.predicted)
