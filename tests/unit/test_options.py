import re
import runpy
from argparse import Namespace
from pathlib import Path

import pytest
from onmt import opts
from onmt.utils.parse import ArgumentParser

from onmt_lmm import config
from onmt_lmm.errors import InputError
from onmt_lmm.hosts.opennmt.options import flags, rules
from onmt_lmm.hosts.opennmt.options.resolution import resolve
from onmt_lmm.training.progress import Progress, Validation, rate_factor

MANUAL = Path(__file__).parents[2] / "docs" / "options.md"


def parser(add_options):
    made = ArgumentParser()
    add_options(made)
    return made


def resolved(stored=None, **given):
    opt = Namespace(**{**vars(flags.training_defaults()), **given})
    opt.onmt_lmm = resolve(opt, stored)
    return opt


@pytest.mark.parametrize("add_options", [opts.train_opts, opts.translate_opts])
def test_every_abbreviation_that_the_stock_parser_accepts_means_the_same(add_options):
    stock, ours = parser(add_options.__wrapped__), parser(add_options)

    def meanings(made, typed):
        if typed in made._option_string_actions:
            return [made._option_string_actions[typed].dest]
        return [found[0].dest for found in made._get_option_tuples(typed)]

    typed = {name[:n] for name in stock._option_string_actions for n in range(2, len(name) + 1)}
    accepted = [each for each in typed if len(meanings(stock, each)) == 1]
    assert len(accepted) > 1000 and len(ours._actions) > len(stock._actions)
    assert [each for each in accepted if meanings(ours, each) != meanings(stock, each)] == []


def test_a_stock_command_line_gives_the_stock_namespace():
    line = ["-data", "x", "-src_vocab", "y"]
    ours, stock = parser(opts.train_opts), parser(opts.train_opts.__wrapped__)
    assert ours.parse_args(line) == stock.parse_args(line)


@pytest.mark.parametrize("bad", ["-lmm_features 0", "-lmm_rho nan", "-linear_decay 2"])
def test_an_impossible_value_is_refused_by_name(bad, capsys):
    with pytest.raises(SystemExit):
        parser(opts.train_opts).parse_args(["-data", "x", "-src_vocab", "y", *bad.split()])
    assert f"{bad.split()[0]}: must be" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("table", "defaults"),
    [
        (rules.TRAINING, flags.training_defaults),
        (rules.TRANSLATION, flags.translation_defaults),
    ],
)
def test_the_table_names_real_options_and_the_manual_has_each_rule(table, defaults):
    rows = [row for row in MANUAL.read_text("utf-8").splitlines() if row.startswith("|")]
    for rule in table:
        assert set(rule.names.split()) <= set(vars(defaults()))
        (row,) = (r for r in rows if rule.reason in r and f"`{rule.names.split()[0]}" in r)
        assert rule.fate.value in row
        named = re.findall(r"`(\w+)`", row.split("|")[1])
        assert set(named) == {*rule.names.split(), *(rule.values or ())}


def test_the_manual_has_every_option_of_onmt_translate():
    table = MANUAL.read_text("utf-8").split("Every option of OpenNMT-py's")[1]
    rows = (row.split("|")[1].split(":")[0] for row in table.splitlines() if row.startswith("|"))
    listed = {name for row in rows for name in re.findall(r"`(\w+)`", row)}
    of_transforms = parser(lambda empty: opts._add_transform_opts(empty))
    exempt = {action.dest for action in of_transforms._actions}
    assert listed - exempt == vars(flags.translation_defaults()).keys() - exempt


def test_the_manual_has_each_flag_with_its_help_and_defaults():
    updated = runpy.run_path(MANUAL.parents[1] / "scripts/option_tables.py")["updated"]
    manual = MANUAL.read_text("utf-8")
    assert updated(manual) == manual, "run scripts/option_tables.py"
    listed = re.findall(r"^\| `-(\w+)`[ †]* \|(?:.*?\|){4}$", manual, re.M)
    assert sorted(listed) == sorted([*flags.TRAINING, *flags.TRANSLATION])


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        ({"hidden_size": 192}, (144, 192, 32)),
        ({"dec_hid_size": 512}, (384, 512, 88)),
        ({"hidden_size": 32, "lmm_lemma_size": 100}, (100, 32, 16)),
        ({"hidden_size": 512, "lmm_preset": "paper"}, (150, 256, 0)),
    ],
)
def test_sizes_that_are_not_given_follow_the_width(given, sizes):
    model = resolved(decoder_type="lmm", **given).onmt_lmm.model
    assert (model.lmm_lemma_size, model.lmm_mlp_size, model.lmm_trie_size) == sizes


def test_the_paper_preset_sets_defaults_that_flags_override():
    record = resolved(decoder_type="lmm", lmm_preset="paper", lmm_feed_speller=True).onmt_lmm
    model, training = record.model, record.training
    assert (model.lmm_norm, model.lmm_attend_first, model.lmm_feed_speller) == (True, False, True)
    assert (model.lmm_heads, model.lmm_paradigms, training.lmm_swap) == (0, False, 0)
    assert (model.lmm_lemma_size, model.lmm_features, model.lmm_mlp_size) == (150, 10, 256)
    assert (training.lmm_rho, training.lmm_lemma_kl, model.lmm_reanalyse) == (0.4, 0, False)


def test_a_checkpoint_from_before_an_option_implies_its_older_value():
    assert config.build(config.ModelConfig, "lmm", {}).protect_words
    assert not config.build(config.ModelConfig, "lmm", {}, "older").protect_words


@pytest.mark.parametrize(
    ("given", "backbone"),
    [
        ({"encoder_type": "brnn"}, "gru"),
        ({"encoder_type": "brnn", "lmm_backbone": "transformer"}, "transformer"),
        ({}, "transformer"),
        ({"decoder_type": "hierarchical"}, "transformer"),
        ({"decoder_type": "stacked_gru"}, None),
        ({"lmm_backbone": "gru"}, "gru"),
        ({"lmm_preset": "paper"}, "gru"),
        ({"lmm_attend_first": False, "lmm_heads": 0, "lmm_paradigms": False}, "gru"),
    ],
)
def test_the_backbone_follows_the_encoder(given, backbone):
    opt = resolved(**{"decoder_type": "lmm", "encoder_type": "transformer", **given})
    assert opt.onmt_lmm.model.lmm_backbone == backbone


@pytest.mark.parametrize(
    ("typed", "said"),
    [("", False), ("-dec_layers 2", True), ("-dec_layers 3 -lmm_backbone transformer", False)],
)
def test_a_gru_says_why_it_sets_a_typed_depth_aside(typed, said, caplog):
    line = f"-data x -src_vocab y -decoder_type lmm {typed}"
    opt = parser(opts.train_opts).parse_args(line.split())
    with caplog.at_level("INFO"):
        rules.enforce(rules.TRAINING, opt, flags.training_defaults(), resolve(opt).model)
    assert ("-dec_layers (our GRU decoders have a fixed depth" in caplog.text) == said


def test_a_typed_value_is_given_even_if_it_is_the_default():
    line = "-data x -src_vocab y -decoder_type lmm -average_decay 0"
    typed = parser(opts.train_opts).parse_args(line.split(), config_file_contents="optim: sgd")
    resolve(typed)
    assert (typed.optim, typed.learning_rate, typed.average_decay) == ("sgd", 1, 0)
    untyped = resolved(decoder_type="lmm")
    assert (untyped.optim, untyped.learning_rate, untyped.average_decay) == ("muon", 0.001, 0.0001)


@pytest.mark.parametrize(
    ("given", "start", "ramp"),
    [
        ({"train_steps": 5400}, 405, 405),
        ({"train_steps": 100_000, "decay_method": "noam", "warmup_steps": 8000}, 10_000, 2000),
        ({"train_steps": 1000, "decay_method": "noam", "warmup_steps": 8000}, 575, 75),
        ({"train_steps": 0}, 2000, 2000),
    ],
)
def test_the_ramp_follows_the_warm_up_and_the_run(given, start, ramp):
    opt = resolved(decoder_type="lmm", **given)
    assert (opt.onmt_lmm.training.lmm_rho_start, opt.onmt_lmm.training.lmm_rho_ramp) == (
        start,
        ramp,
    )


def test_resuming_keeps_the_checkpoints_model_and_schedule():
    stored = resolved(decoder_type="lmm", lmm_features=4, train_steps=1000, plateau_decay=0.8)
    opt = resolved(stored, train_steps=9000, lmm_rho=0.1)
    model, training = opt.onmt_lmm.model, opt.onmt_lmm.training
    assert (opt.decoder_type, model.lmm_features, training.plateau_decay) == ("lmm", 4, 0.8)
    assert (training.lmm_rho_start, training.lmm_rho) == (75, 0.1)
    for change in ({"lmm_features": 5}, {"decoder_type": "hierarchical"}):
        with pytest.raises(InputError, match=f"-{next(iter(change))} .*cannot change"):
            resolved(stored, **change)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            {"decoder_type": "hierarchical", "lmm_rho": 1},
            "-lmm_rho needs a model with -decoder_type lmm",
        ),
        ({"lmm_preset": "paper"}, "-lmm_preset needs"),
        ({"decoder_type": "stacked_gru", "lmm_backbone": "gru"}, "-lmm_backbone needs"),
        (
            {"decoder_type": "lmm", "lmm_preset": "paper", "lmm_backbone": "transformer"},
            "add -lmm_attend_first true",
        ),
        ({"decoder_type": "lmm", "lmm_preset": "paper", "lmm_speller_size": 9}, "size needs"),
        ({"decoder_type": "lmm", "tgt_units": "token"}, "-tgt_units token"),
        ({"decoder_type": "hierarchical", "lmm_attend_first": False}, "needs -lmm_heads 0"),
        (
            {"decoder_type": "lmm", "lmm_preset": "paper", "lmm_paradigms": 1},
            "-lmm_paradigms false",
        ),
        ({"decoder_type": "lmm", "lmm_paradigms": False, "lmm_swap": 0.1}, "-lmm_swap needs"),
    ],
)
def test_a_flag_for_another_decoder_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        resolved(**given)


def test_the_rate_decays_each_time_perplexity_does_not_fall():
    progress, rates = Progress(), []
    factor = rate_factor(lambda step: 2.0, progress, None, 100)
    for perplexity in (9, 8, 8, 8.5, 8.2):
        progress.add(Validation(0, 0, 0, perplexity, None, 0), 0.8)
        rates.append(factor(1))
    assert rates == pytest.approx([2, 2, 1.6, 1.28, 1.28])


def test_linear_decay_takes_the_last_share_of_the_run():
    factor = rate_factor(None, Progress(), 0.5, 100)
    assert [factor(step) for step in (1, 51, 76, 100, 102)] == [1, 1, 0.5, 0.02, 0]


def test_the_papers_model_has_the_papers_rate_unless_one_is_given():
    paper = {"decoder_type": "lmm", "lmm_preset": "paper"}
    assert resolved(**paper).learning_rate == 0.0004
    assert resolved(**paper, optim="adam", learning_rate=0.001).learning_rate == 0.001
