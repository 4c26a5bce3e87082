import json
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import yaml

from onmt_lmm import api
from onmt_lmm.cli import main
from onmt_lmm.compare.folder import open_folder
from onmt_lmm.compare.subwords import Subwords
from onmt_lmm.compare.systems import ARCHITECTURES
from onmt_lmm.errors import InputError
from onmt_lmm.report.results import REPORT_FILES, Contamination
from onmt_lmm.text.senses import senses
from tests import toy
from tests.iwslt_release import write_parallel
from tests.system.comparing import call_in, read_results, run_in_process, skip_report

FORMAT_1 = Path(__file__).parents[1] / "data/comparison-1.zip"
QUICK = ["-steps", "2", "-best_checkpoint", "ppl", "-length_penalties", "none", "avg"]
LANGUAGES = ("en", "tr")
# A sentence that differs from a held-out one only in its last mark counts as that sentence.
UNSEEN = [pair for pair in toy.TRAIN if pair[0][:-1] not in {source[:-1] for source, _ in toy.DEV}]
PAIRS = {
    "train": [*{source[:-1]: (source, target) for source, target in UNSEEN}.values()][:64],
    "dev": toy.DEV[:4],
    "test": toy.DEV[4:9],
}


def write_data(folder):
    """Training also has a pair of dev and a pair of test, which no system may see."""
    leaked = {"train": [PAIRS["dev"][0], PAIRS["test"][0]]}
    for split, pairs in PAIRS.items():
        write_parallel(folder / split, LANGUAGES, pairs + leaked.get(split, []))


def arguments(home):
    flags = "-src_lang en -tgt_lang tr -width 48 -merges 20 -batch_size 8 -gpus 0"
    return ["compare", "-data", str(home / "data"), "-out", str(home / "out"), *flags.split()]


def compare(home, *more):
    flags = [] if "-beam_size" in more else ["-beam_size", "2"]
    main([*arguments(home), *QUICK, *flags, *map(str, more)])
    return read_results(home / "out")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("finished")
    write_data(home / "data")
    with pytest.MonkeyPatch.context() as patch:
        run_in_process(patch)
        results = compare(home, "-systems", *ARCHITECTURES)
    # No later test can lean on the place where the comparison was made.
    return SimpleNamespace(home=home.rename(home.with_name("moved")), results=results)


@pytest.fixture
def home(finished, tmp_path):
    return shutil.copytree(finished.home, tmp_path / "it's: a [copy] #1 ş")


@pytest.fixture
def commands(monkeypatch):
    skip_report(monkeypatch)
    return run_in_process(monkeypatch)


def config(home, name):
    return yaml.safe_load((home / "out" / name).read_bytes())


def test_systems_meet_on_equal_terms(finished):
    systems = finished.results.systems
    configs = [config(finished.home, system.runs[0].config) for system in systems]
    for key in ("data", "src_vocab", "train_steps", "batch_size", "linear_decay"):
        assert all(each[key] == configs[0][key] for each in configs)
    for system, each in zip(systems, configs):
        if "transformer" in system.name:
            assert each["decay_method"] == "noam" and each["warmup_steps"] < each["train_steps"]
        else:
            assert each["learning_rate"] == configs[0]["learning_rate"]
        assert each["src_subword_alpha"] == 0.1
        assert each.get("tgt_subword_alpha") == (0.1 if each.get("tgt_units") == "token" else None)


def test_the_others_are_widened_to_the_parameters_of_the_lmm_on_their_backbone(finished):
    systems = {system.name: system for system in finished.results.systems}
    assert systems["lmm"].width == systems["lmm-transformer"].width == 48
    assert systems["bpe"].width > 48 == min(system.width for system in systems.values())
    for name, system in systems.items():
        lmm = systems["lmm-transformer" if "transformer" in name else "lmm"]
        # Widths go in eights, which is coarse at this size.
        assert system.parameters == pytest.approx(lmm.parameters, rel=0.15)


def test_an_lmm_is_widened_where_bpe_is_the_larger(home, commands, monkeypatch):
    monkeypatch.setattr(
        Subwords, "vocabulary_size", lambda _, __, side: 50 if side == "src" else 3000
    )
    shutil.rmtree(home / "out/runs")
    bpe, lmm = compare(home, "-systems", "bpe", "lmm", "-length_penalties", "avg").systems
    assert lmm.width > bpe.width == 48


def test_a_model_knows_its_languages(finished):
    model = api.load(finished.home / "out/runs/lmm/seed1/model_best.pt")
    assert model.info.languages == [LANGUAGES]


def test_affixes_are_induced_once_for_all_runs(tmp_path, commands):
    write_data(tmp_path / "data")
    flags = ("-systems", "lmm", "-seeds", 2, "-length_penalties", "avg", "-optim", "muon")
    with mock.patch("onmt_lmm.text.paradigms.senses", wraps=senses) as induction:
        assert compare(tmp_path, *flags).settings["optim"] == "muon"
    assert induction.call_count == 1
    # Run by hand, a config induces them itself, and trains the same model.
    path = tmp_path / "out/runs/lmm/seed2/model_step_2.pt"
    shared = toy.stored(path)
    call_in(tmp_path / "out", "train", "-config", "runs/lmm/seed2/train.yaml")
    torch.testing.assert_close(toy.stored(path)["model"], shared["model"], atol=0, rtol=0)
    assert shared["opt"].optim == "muon"


def test_the_results_hold_every_systems_output_and_scores(finished):
    (test,) = finished.results.tests
    assert list(zip(test.sources, test.references)) == PAIRS["test"]
    for system in test.evaluation.systems:
        output = finished.home / f"out/runs/{system.name}/seed1/tests/test.txt"
        assert list(test.translations[system.name]) == output.read_text("utf-8").splitlines()
        assert system.scores["perplexity"].value > 1
    assert len(test.evaluation.systems) == len(ARCHITECTURES)
    assert all((finished.home / "out" / name).stat().st_size for name in REPORT_FILES)


def test_a_finished_comparison_repeats_nothing_after_a_move(finished, home, commands, monkeypatch):
    counting = "hosts.opennmt.model.sizes.count_parameters"
    for name in ("api.load", counting, "evaluation.suite.evaluate"):
        monkeypatch.setattr(f"onmt_lmm.{name}", None)
    train = home / "data/train.tr"
    train.write_bytes(b"\xef\xbb\xbf" + train.read_bytes().replace(b"\n", b"\r\n"))
    names = [system.name for system in finished.results.systems]
    assert compare(home, "-systems", *names) == finished.results
    assert commands == []


def test_a_new_or_changed_test_set_is_only_translated(home, commands):
    for count in (2, 3):
        write_parallel(home / "news", LANGUAGES, toy.DEV[-count:])
        results = compare(home, "-systems", "lmm", "-tests", f"news={home}/news")
        assert [test.evaluation.sentences for test in results.tests] == [5, count]
    assert commands == ["runs/lmm/seed1/tests/news"] * 2


def test_held_out_sentences_are_left_out_of_training_and_counted(finished):
    out = finished.home / "out"
    assert sorted(toy.lines_of(out / "data/train.src")) == sorted(s for s, _ in PAIRS["train"])
    assert finished.results.overlap == Contamination(left_out=2, trained_on=0)
    for name in ("report.html", "tables.md", "tables.tex"):
        assert "a sentence of dev or a test set: 2." in (out / name).read_text("utf-8")


def test_the_manual_names_all_that_is_written(finished):
    page = (Path(__file__).parents[2] / "docs/compare.md").read_text("utf-8")
    out, listing = finished.home / "out", page.partition("## The folder")[2]
    written = [*out.iterdir(), *(out / "runs/lmm/seed1").iterdir()]
    names = {re.sub(r"step_\d+", "step_N", path.name) + "/" * path.is_dir() for path in written}
    assert not {name for name in names if name not in listing and not name.endswith(".done.json")}


def test_a_later_test_set_is_also_scored_without_what_training_had(home, commands, caplog):
    write_parallel(home / "news", LANGUAGES, [*PAIRS["train"][:3], *toy.DEV[-2:]])
    results = compare(home, "-systems", "bpe", "-tests", f"news={home}/news", "-overwrite")
    assert commands == ["runs/bpe/seed1/tests/news"]
    assert results.overlap == Contamination(left_out=2, trained_on=3)
    assert "already trained on 3 such" in caplog.text
    _, whole, fresh = results.tests
    assert fresh.sources == whole.sources[3:] and fresh.evaluation.sentences == 2


def test_a_second_reference_counts(home, commands):
    output = toy.write_lines(home / "out/runs/bpe/seed1/tests/test.txt", ["a b c d e"] * 5)
    second = shutil.copy(output, home / "second.tr")
    (test,) = compare(home, "-systems", "bpe", "-references", f"test={second}").tests
    assert test.evaluation.systems[0].scores["bleu"].value == pytest.approx(100)
    assert test.other_references == [["a b c d e"] * 5]
    (test,) = compare(home, "-systems", "bpe").tests
    assert test.evaluation.systems[0].scores["bleu"].value == 0


def test_an_outside_system_and_outside_scores_get_the_same_tables(home, monkeypatch):
    run_in_process(monkeypatch)
    # The comparison leaves the first pair out, and with it the first line of the outside files.
    write_parallel(home / "data/test", LANGUAGES, [("blank", ""), *PAIRS["test"]])
    given = toy.write_lines(home / "theirs.tr", ["x", *(t for _, t in PAIRS["test"])])
    toy.write_lines(home / "theirs.errors", ["99", *"11112"])
    toy.write_lines(home / "bpe.errors", "55556")
    flags = ["-outside", f"theirs={given}", "-scores", f"errors={home}/{{system}}.errors"]
    (test,) = compare(home, "-systems", "bpe", "lmm", *flags, "-lower_is_better", "errors").tests
    bpe, lmm, theirs = (system.scores for system in test.evaluation.systems)
    assert test.translations["theirs"] == list(test.references)
    assert [round(theirs[key].value) for key in ("chrf2", "chrf++", "ter")] == [100, 100, 0]
    assert (bpe["outside:errors"].value, theirs["outside:errors"].value) == (5.2, 1.2)
    assert "outside:errors" not in lmm and "perplexity" not in theirs
    tables = (home / "out/tables.md").read_text("utf-8")
    assert re.search(r"^\| theirs \|.*\*\*1\.2000\*\* ▲", tables, re.M)
    assert "theirs: trained elsewhere" in tables and "| chrF++ |" in tables


def test_scores_of_earlier_translations_are_left_out(home, commands, caplog):
    scores = toy.write_lines(home / "bpe.test.1", "12345")
    flags = ["-systems", "bpe", "-scores", f"comet={home}/{{system}}.{{test}}.{{seed}}"]

    def comet(*more):
        (bpe,) = compare(home, *flags, *more).tests[0].evaluation.systems
        return bpe.scores["outside:comet"].value if "outside:comet" in bpe.scores else None

    assert comet() == 3
    assert comet("-beam_size", 1) is None and f"{scores} is older than" in caplog.text
    toy.write_lines(scores, "23456")
    assert comet("-beam_size", 1) == 4


def test_the_target_language_chooses_the_tokeniser_of_bleu(home, commands):
    for file in list(home.glob("data/*.tr")):
        file.rename(file.with_suffix(".zh"))
    flags = ["zh" if flag == "tr" else flag for flag in arguments(home)]
    main([*flags, *QUICK, "-beam_size", "2", "-systems", "bpe"])
    (test,) = read_results(home / "out").tests
    assert "tok:zh" in test.evaluation.measures[0].signature


def test_no_is_norwegian_in_the_configs_that_are_written(home, commands):
    variants = "no: {system: bpe, tgt_lang: no}"
    results = compare(home, "-systems", "-variants", variants, "-train_options", "src_lang: no")
    assert results.systems[0].name == "no"
    opt = toy.stored(home / "out/runs/no/seed1/model_best.pt")["opt"]
    assert opt.src_lang == opt.tgt_lang == "no"


def test_another_beam_translates_again_without_training(home, commands):
    compare(home, "-systems", "lmm", "-beam_size", 1)
    assert commands == [f"runs/lmm/seed1/{name}" for name in ("dev/none", "dev/avg", "tests/test")]


def test_the_length_penalty_that_wins_on_dev_is_used_on_test(home, commands):
    dev = home / "out/runs/lmm/seed1/dev"
    for winner, loser in (("avg", "none"), ("none", "avg")):
        shutil.copy(home / "data/dev.tr", dev / f"{winner}.txt")
        (dev / f"{loser}.txt").write_text("x\n" * len(PAIRS["dev"]))
        for cached in dev.glob("*.scores.*"):
            cached.unlink()
        assert compare(home, "-systems", "lmm").systems[0].runs[0].length_penalty == winner
        assert config(home, "runs/lmm/seed1/tests/test.yaml")["length_penalty"] == winner


def test_the_configs_run_by_hand_and_a_new_model_is_noticed(home, commands):
    run = "runs/lmm/seed1"
    output = home / "out" / run / "tests/test.txt"
    before = output.read_bytes()
    output.unlink()
    call_in(home / "out", "translate", "-config", f"{run}/tests/test.yaml")
    assert output.read_bytes() == before

    call_in(home / "out", "train", "-config", f"{run}/train.yaml", "-seed", 7)
    compare(home, "-systems", "lmm")
    assert commands == [f"{run}/{name}" for name in ("dev/none", "dev/avg", "tests/test")]


def test_a_second_seed_is_added_to_the_first(home, commands):
    results = compare(home, "-systems", "bpe", "-seeds", 2)
    assert commands and all("seed2" in name for name in commands)
    assert results.tests[0].evaluation.systems[0].scores["perplexity"].spread > 0


def test_the_best_bpe_on_dev_becomes_the_baseline(home, commands):
    flags = ["-systems", "bpe", "lmm", "-bpe_sweep", 3, "-bpe_dropout", 0.5]
    compare(home, *flags)
    vocabularies = {
        name: home / "out" / config(home, f"runs/{name}/seed1/train.yaml")["tgt_vocab"]
        for name in ("bpe", "bpe-3", "bpe-dropout")
    }
    sizes = {name: path.read_bytes().count(b"\n") for name, path in vocabularies.items()}
    assert sizes["bpe-dropout"] >= sizes["bpe"] > sizes["bpe-3"]
    assert config(home, "runs/bpe-dropout/seed1/train.yaml")["tgt_subword_alpha"] == 0.5

    dev = home / "out/runs/bpe-3/seed1/dev"
    shutil.copy(home / "data/dev.tr", dev / "none.txt")
    (dev / "none.scores.done.json").unlink()
    names = [system.name for system in compare(home, *flags).tests[0].evaluation.systems]
    assert names == ["bpe-3", "bpe", "lmm", "bpe-dropout"]


def test_a_joint_vocabulary_ties_bpe_which_is_then_sized_against_the_lmm(home, commands):
    bpe, lmm = compare(home, "-systems", "bpe", "lmm", "-joint_vocab", "-overwrite").systems
    tied, spelled = (config(home, system.runs[0].config) for system in (bpe, lmm))
    assert tied["src_subword_model"] == tied["tgt_subword_model"] == spelled["src_subword_model"]
    assert tied["share_embeddings"] and tied["share_decoder_embeddings"]
    shared, own = ((home / "out" / c["src_vocab"]).read_text("utf-8") for c in (tied, spelled))
    assert "ş" in shared and "w" in shared and "ş" not in own
    assert bpe.parameters == pytest.approx(lmm.parameters, rel=0.15)


def test_sides_that_share_a_tokeniser_share_their_subword_dropout(home, commands):
    flags = ["-systems", "-joint_vocab", "-same_width", "-length_penalties", "avg"]
    compare(home, *flags, "-bpe_dropout", 0.3)
    trained = config(home, "runs/bpe-dropout/seed1/train.yaml")
    assert trained["src_subword_alpha"] == trained["tgt_subword_alpha"] == 0.3
    with pytest.raises(SystemExit, match="one subword_alpha for both sides"):
        compare(home, *flags, "-bpe_dropout", 0.3, "-train_options", "src_subword_alpha: 0.2")


@pytest.mark.parametrize("flag", [("-subword_dropout", 0), ("-lmm_preset", "paper")])
def test_subword_dropout_is_off_on_request_and_for_the_papers_models(home, commands, flag):
    compare(home, "-systems", "bpe", "-same_width", "-overwrite", "-length_penalties", "avg", *flag)
    assert not [name for name in config(home, "runs/bpe/seed1/train.yaml") if "alpha" in name]


def test_changed_settings_are_refused_until_overwrite(home, commands):
    before = compare(home, "-systems", "bpe")
    with pytest.raises(SystemExit, match=r"dropout was \[0.3\] and is now \[0.1\]"):
        compare(home, "-systems", "bpe", "-dropout", 0.1)
    assert commands == []
    after = compare(home, "-systems", "bpe", "-dropout", 0.1, "-overwrite")
    assert after.tests[0].evaluation != before.tests[0].evaluation
    assert commands[0] == "runs/bpe/seed1/train" and commands[-1] == "runs/bpe/seed1/tests/test"
    assert (home / "out/runs/lmm/seed1/model_best.pt").exists()


def test_changed_data_is_refused_until_overwrite(home, commands):
    stored = (home / "out/data/train.tgt").read_bytes()
    write_parallel(home / "data/train", LANGUAGES, toy.TRAIN[64:128])
    with pytest.raises(SystemExit, match="other train or dev sentences"):
        compare(home, "-systems", "bpe")
    assert (home / "out/data/train.tgt").read_bytes() == stored
    compare(home, "-systems", "bpe", "-overwrite")
    assert commands[:2] == ["subwords/vocab-20-20-dropout-0.1-0.1", "runs/bpe/seed1/train"]
    assert not (home / "out/runs/lmm").exists()


@pytest.mark.parametrize("option", ["lmm_featurs: 5", "tgt_units: token"])
def test_a_variants_wrong_option_is_refused_before_any_training(home, commands, option):
    with pytest.raises(SystemExit, match=f"odd: .*{option.partition(':')[0]}"):
        compare(home, "-seeds", 2, "-variants", f"odd: {{system: lmm, {option}}}")
    assert commands == []


def wait_until(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("gave up waiting")


def is_free(out):
    try:
        with open_folder(out):
            return True
    except InputError:
        return False


def test_a_stopped_comparison_leaves_no_child_and_resumes(tmp_path, monkeypatch, caplog, capsys):
    write_data(tmp_path / "data")
    out, steps = tmp_path / "out", 160
    run = out / "runs/lmm/seed1"
    flags = [*arguments(tmp_path), "-steps", str(steps), "-learning_rate", "0.01"]
    flags += ["-systems", "lmm", "-same_width", "-length_penalties", "avg", "-beam_size", "2"]

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        run_in_process(patch)  # The subwords and the width are then ready for the other processes.
        patch.setattr("onmt_lmm.compare.runs.SeededRun.job", sys.exit)
        main(flags)

    def last_step():
        return max((int(p.stem.rpartition("_")[2]) for p in run.glob("model_step_*.pt")), default=0)

    def stop_after_a_checkpoint(stop):
        command, before = [sys.executable, "-m", "onmt_lmm", *flags], last_step()
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        try:
            wait_until(lambda: last_step() > before or process.poll() is not None)
            with pytest.raises(SystemExit, match="another onmt_lmm compare"):
                main(flags)
        finally:
            process.send_signal(stop)
        return process.communicate()[1], process.returncode

    said, status = stop_after_a_checkpoint(signal.SIGTERM)
    assert status == 143 and is_free(out)
    assert said.endswith("Interrupted. The same command resumes.\n") and "Traceback" not in said

    reached = last_step()
    said, _ = stop_after_a_checkpoint(signal.SIGKILL)
    assert f"resuming at step {reached}" in said
    wait_until(lambda: is_free(out))  # The training holds the lock too, so it has then ended.
    assert reached < last_step() < steps
    reached = last_step()
    assert (run / "train.log").read_text("utf-8").count("Step 20/") == 1

    run_in_process(monkeypatch)
    skip_report(monkeypatch)
    main(flags)
    assert f"resuming at step {reached}" in caplog.text and "chrF3" in capsys.readouterr().out
    (trained,) = read_results(out).systems[0].runs
    assert [point.step for point in trained.curve] == list(range(20, steps + 1, 20))
    assert trained.curve[-1].nats_per_sentence < trained.curve[0].nats_per_sentence


def test_a_stored_comparison_of_format_1_opens_whole(tmp_path, commands, monkeypatch):
    """It has a flat model and an LMM, each also with LMVR, and the config that made it."""
    shutil.unpack_archive(FORMAT_1, tmp_path)
    monkeypatch.chdir(tmp_path)
    stored = read_results("out")
    main(["compare", "-config", "compare.yaml", "-tests", "again=data/test"])
    results = read_results("out")
    assert results.systems[::2] == stored.systems[::2]  # the flat ones
    assert [s.runs[0].curve for s in results.systems] == [s.runs[0].curve for s in stored.systems]
    assert not [name for name in commands if name.endswith("train") or "subwords" in name]
    assert results.overlap == Contamination(left_out=0, trained_on=2)
    assert json.loads(Path("out/comparison.json").read_text()) == {"format": 2}
    translations = {test.name: test.translations for test in results.tests}
    now, before = translations["test"], stored.tests[0].translations
    assert translations["again"] == now
    assert (now["bpe"], now["bpe+lmvr"]) == (before["bpe"], before["bpe+lmvr"])
    # The LMMs have hardly learnt, so what they write depends on the search. Their scores do not.
    perplexities = (
        [system.scores["perplexity"].value for system in each.tests[0].evaluation.systems]
        for each in (results, stored)
    )
    assert next(perplexities) == pytest.approx(next(perplexities), rel=1e-4)


def test_a_stored_comparison_of_format_2_opens_whole_and_resumes(tmp_path, commands, monkeypatch):
    """Its BPE and its narrower LMM are finished, and its BPE-dropout was stopped at step 210."""
    shutil.unpack_archive(FORMAT_1.with_name("comparison-2.zip"), tmp_path)
    monkeypatch.chdir(tmp_path)
    stored, stopped = read_results("out"), Path("out/runs/bpe-dropout/seed1")
    options = json.loads((stopped / "options.json").read_bytes())
    main(["compare", "-config", "compare.yaml"])
    assert read_results("out").systems == stored.systems and commands == []
    assert read_results("out").settings == {
        **stored.settings,
        "optim": "adam",
        "subword_dropout": 0,
    }
    assert [system.width for system in stored.systems] == [24, 16]

    main(["compare", "-config", "compare.yaml", "-bpe_dropout", "0.1", "-tests", "again=data/test"])
    results = read_results("out")
    assert [name for name in commands if "train" in name] == ["runs/bpe-dropout/seed1/train"]
    assert json.loads((stopped / "options.json").read_bytes()) == options
    (run,) = next(system.runs for system in results.systems if system.name == "bpe-dropout")
    assert [point.step for point in run.curve] == [*range(30, 241, 30)]
    translations = {test.name: test.translations for test in results.tests}
    for name, before in stored.tests[0].translations.items():
        assert translations["test"][name] == translations["again"][name] == before
