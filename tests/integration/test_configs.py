"""Configs of the kinds that OpenNMT-py documents, at a tiny size, with the one flag added."""

import re

import pytest
import sentencepiece
import torch
from subword_nmt.learn_bpe import learn_bpe

from onmt_lmm import api
from onmt_lmm.errors import InputError
from tests import toy

TRANSFORMER = {
    "encoder_type": "transformer",
    "decoder_type": "transformer",
    "enc_layers": 2,
    "dec_layers": 6,
    "heads": 2,
    "hidden_size": 16,
    "word_vec_size": 16,
    "transformer_ff": 32,
    "position_encoding": True,
    "share_vocab": True,
    "share_embeddings": True,
    "share_decoder_embeddings": True,
    "param_init": 0,
    "param_init_glorot": True,
    "optim": "adam",
    "adam_beta2": 0.998,
    "decay_method": "noam",
    "learning_rate": 2,
    "warmup_steps": 8000,
    "max_grad_norm": 0,
    "label_smoothing": 0.1,
    "batch_type": "tokens",
    "batch_size": 256,
    "batch_size_multiple": 8,
    "valid_batch_size": 256,
    "normalization": "tokens",
    "accum_count": [2],
    "dropout": [0.1, 0.2],
    "attention_dropout": [0.1, 0.1],
    "dropout_steps": [0, 2],
    "average_decay": 0.0005,
    "valid_metrics": ["BLEU"],
}
# The quick start's model: two layers of LSTM, trained by SGD.
LSTM = {"hidden_size": 16, "word_vec_size": 12, "batch_size": 16, "bridge": True}


def subwords(kind, folder):
    """The options of one subword model for both sides."""
    files, model = [folder / "train.src", folder / "train.tgt"], folder / "subwords.model"
    if kind == "bpe":
        with open(model, "w", encoding="utf-8") as codes:
            learn_bpe([line for file in files for line in toy.lines_of(file)], codes, 70)
    else:
        sentencepiece.SentencePieceTrainer.train(
            input=files, model_prefix=model.with_suffix(""), vocab_size=80, model_type="bpe"
        )
    options = {"src_subword_model": str(model), "tgt_subword_model": str(model)}
    if kind == "onmt_tokenize":
        for side in ("src", "tgt"):
            options[f"{side}_subword_type"] = "sentencepiece"
            options[f"{side}_onmttok_kwargs"] = "{'mode': 'none', 'spacer_annotate': True}"
    return options


def documented(folder, model, kind):
    toy.write_corpus(folder)
    config = {
        "data": toy.data(folder, transforms=[kind, "filtertoolong"] if kind else []),
        "save_data": str(folder / "data"),
        "src_vocab": str(folder / "vocab.src"),
        "tgt_vocab": str(folder / "vocab.tgt"),
        "src_seq_length": 16,
        "tgt_seq_length": 16,  # fewer than most targets have characters
        "bucket_size": 160,
        "train_steps": 6,
        "valid_steps": 6,
        "num_workers": 0,
        "seed": 1,
        **model,
        **(subwords(kind, folder) if kind else {}),
    }
    toy.call("build_vocab", "-config", toy.write_config(folder / "c.yaml", config), "-n_sample", -1)
    return config


def sentences_a_batch(log):
    return int(re.search(r"Average bsz: .*/ *(\d+)", log)[1])


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (TRANSFORMER, "sentencepiece"),
        (TRANSFORMER, "bpe"),
        (TRANSFORMER, "onmt_tokenize"),
        (LSTM, "sentencepiece"),
        (LSTM, None),
    ],
)
def test_the_one_flag_trains_on_batches_as_large_as_before(tmp_path, model, kind):
    config = documented(tmp_path, model, kind)
    stock = toy.train({k: v for k, v in config.items() if k != "valid_metrics"}, tmp_path)
    # A drill's tokens count too, and in so small a bucket they would make a batch of their own.
    log = toy.train(config, tmp_path, "-decoder_type", "lmm", "-lmm_drills", 0)
    assert sentences_a_batch(log) == pytest.approx(sentences_a_batch(stock), rel=0.1)
    assert ("validation BLEU" in log) == (model is TRANSFORMER)
    assert log.count("takes the place of any target subword model") == 1
    if model is TRANSFORMER:
        (line,) = (line for line in log.splitlines() if "set aside" in line)
        assert "-share_embeddings" in line and "-tgt_subword_model" in line
        assert not any(f"-{name}" in line for name in ("dec_layers", "heads", "position_encoding"))
    (tmp_path / "subwords.model").unlink(missing_ok=True)
    checkpoint = tmp_path / "model_step_6.pt"
    assert len(toy.translate(checkpoint, tmp_path, ["we wait", "I come"], "-max_length", 2)) == 2
    saved = toy.stored(checkpoint)
    assert any(".pe" in name for name in saved["model"]) == (model is TRANSFORMER)
    layers = {name.split(".")[4] for name in saved["model"] if "network.rnn.layers" in name}
    assert len(layers) == (6 if model is TRANSFORMER else 0)
    assert set("".join(target for _, target in toy.TRAIN)) - set(saved["vocab"]["tgt"]) == {" "}


@pytest.mark.parametrize(
    ("model", "arguments"),
    [
        (TRANSFORMER, "-tgt_units char"),
        (TRANSFORMER, "-tgt_units token"),
        (TRANSFORMER, "-decoder_type stacked_gru"),
        (TRANSFORMER, "-decoder_type lmm -lmm_preset paper"),
        (TRANSFORMER, "-decoder_type lmm -lmm_backbone gru"),
        (TRANSFORMER, "-decoder_type hierarchical -lmm_heads 0 -dec_layers 1"),
        (LSTM, "-decoder_type lmm -lmm_backbone transformer -transformer_ff 32"),
        (LSTM, "-tgt_units char"),
        (LSTM, "-decoder_type stacked_gru -tgt_units char -lmm_preset paper"),
        (LSTM, "-decoder_type hierarchical -encoder_type mean -word_vec_size 16"),
    ],
)
def test_the_other_systems_take_the_same_configs(tmp_path, model, arguments):
    log = toy.train(documented(tmp_path, model, "sentencepiece"), tmp_path, *arguments.split())
    assert sentences_a_batch(log) >= 16
    checkpoint = tmp_path / "model_step_6.pt"
    assert len(toy.translate(checkpoint, tmp_path, ["we wait", "", "I"], "-max_length", 2)) == 3


@pytest.mark.parametrize(
    "arguments",
    [
        "-copy_attn",
        "-coverage_attn",
        "-truncated_decoder 5",
        "-encoder_type cnn",
        "-save_format safetensors",
        "-transforms switchout",
        "-generator_function sparsemax",
    ],
)
def test_what_cannot_be_given_is_refused_by_name(bpe, tmp_path, arguments):
    with pytest.raises(InputError, match=f"{arguments.split()[0]}.* cannot be used"):
        toy.train(bpe, tmp_path, "-decoder_type", "lmm", *arguments.split())


@pytest.mark.parametrize(
    ("arguments", "optimiser", "rate"),
    [
        ("-decoder_type lmm", "muon", 0.001),
        ("-decoder_type lmm -learning_rate 0.1", "sgd", 0.1),
        ("-decoder_type lmm -optim sgd -learning_rate 1.0", "sgd", 1),
        ("-decoder_type lmm -optim sgd", "sgd", 1),
        ("-tgt_units char", "sgd", 1),
    ],
)
def test_muon_replaces_only_the_hosts_default_optimiser(tmp_path, arguments, optimiser, rate):
    config = documented(tmp_path, LSTM, None)
    log = toy.train(config, tmp_path, *arguments.split())
    assert ("Muon at 0.001 takes the place" in log) == (optimiser == "muon")
    toy.train(config, tmp_path, "-train_from", tmp_path / "model_step_6.pt", train_steps=8)
    for step in (6, 8):
        saved = toy.stored(tmp_path / f"model_step_{step}.pt")
        (group,) = saved["optim"]["optimizer"]["param_groups"]
        assert ("betas" in group, group["lr"]) == (optimiser == "muon", rate)


def test_the_decoder_keeps_its_own_initial_values(bpe, tmp_path):
    for init in ("torch", "host"):
        toy.train(
            bpe, tmp_path, decoder_type="lmm", lmm_init=init, learning_rate=0, param_init=0.01
        )
        weights = toy.stored(tmp_path / "model_step_2.pt")["model"]
        assert torch.equal(weights["decoder.network.speller.norm.weight"], torch.ones(48))
        assert (weights["decoder.network.characters.weight"].std() > 0.5) == (init == "torch")
        assert weights["encoder.rnn.weight_hh_l0"].abs().max() <= 0.01


@pytest.mark.parametrize(
    ("decoder", "given", "scaled"),
    [
        ("lmm", {}, False),
        ("lmm", {"transformer_init": "scaled", "layer_norm": "rms"}, True),
        ("transformer", {"transformer_init": "host"}, False),
        ("transformer", {"transformer_init": "scaled"}, True),
        ("transformer", {"transformer_init": "scaled", "share_decoder_embeddings": True}, True),
    ],
)
def test_a_transformer_can_start_with_large_embeddings_and_small_layers(
    bpe, tmp_path, decoder, given, scaled
):
    shape = {"encoder_type": "transformer", "decoder_type": decoder, "heads": 2}
    toy.train(bpe, tmp_path, learning_rate=0, param_init=0.001, **shape, **given)
    weights = toy.stored(tmp_path / "model_step_2.pt")["model"]
    layers = {"encoder": "encoder.transformer.0", "decoder": "decoder.transformer_layers.0"}
    for side in ("encoder", "decoder")[: 1 + (decoder == "transformer")]:
        table = weights[f"{side}.embeddings.make_embedding.emb_luts.0.weight"]
        values, output = (
            weights[f"{layers[side]}.self_attn.{name}.weight"].std()
            for name in ("linear_values", "final_linear")
        )
        assert (0.9 < table.std() * 48**0.5 < 1.1) == scaled
        assert (output < 0.2 * values) == scaled
        assert torch.equal(weights[f"{side}.layer_norm.weight"], torch.ones(48)) == scaled


def test_a_frozen_decoder_learns_only_its_characters(bpe, trained, tmp_path):
    toy.train(bpe, tmp_path, "-train_from", trained(), "-freeze_decoder", reset_optim="all")
    before, after = (toy.stored(p)["model"] for p in (trained(), tmp_path / "model_step_2.pt"))
    changed = [n for n in before if n.startswith("decoder") and not before[n].equal(after[n])]
    assert changed == ["decoder.network.characters.weight"]


def test_source_features_reach_translation(bpe, tmp_path):
    toy.write_corpus(tmp_path)
    for split in ("train", "dev"):
        lines = toy.lines_of(tmp_path / f"{split}.src")
        toy.write_lines(tmp_path / f"{split}.src", [x.replace(" ", "￨a ") + "￨b" for x in lines])
    config = {**bpe, "src_vocab": str(tmp_path / "v"), "tgt_vocab": str(tmp_path / "w")}
    features = {"data": toy.data(tmp_path), "transforms": ["onmt_tokenize", "inferfeats"]}
    features.update(n_src_feats=1, feat_merge="sum")
    path = toy.write_config(tmp_path / "c.yaml", {**config, **features})
    toy.call("build_vocab", "-config", path, "-n_sample", -1)
    toy.train(config, tmp_path, decoder_type="lmm", **features)
    model = api.load(tmp_path / "model_step_2.pt")
    sources = ["I￨a wait￨b", "I￨a wait￨b", "I￨a wait￨a", "I￨b wait￨b"]
    same, again, *others = (round(s.log_prob, 4) for s in model.score(sources, ["bekledim"] * 4))
    assert same == again and len({same, *others}) == 3
    with pytest.raises(InputError, match="I wait"):
        model.translate(["I wait"])
