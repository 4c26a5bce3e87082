import bz2
import gzip
import itertools
import json
import logging
import lzma
import os
import random
import runpy
import time
from pathlib import Path

import flatcat.utils
import pytest
from flatcat import FlatcatModel, MorphUsageProperties
from hypothesis import example, given
from hypothesis import strategies as st

from onmt_lmm.cli import main
from onmt_lmm.errors import InputError
from onmt_lmm.text.files import clean
from onmt_lmm.text.lmvr import Segmenter, continues_word, join
from onmt_lmm.text.lmvr.baseline import Baseline
from onmt_lmm.text.lmvr.hmm import CATEGORIES, EDGE, Chain
from onmt_lmm.text.lmvr.learning import learn
from onmt_lmm.text.lmvr.trainer import Trainer
from tests import toy


def invented():
    """Words of a stem and up to two suffixes, with their morphs, and lines of them."""
    rng = random.Random(0)
    stems = ["".join(rng.choice(kind) for kind in ["bgkpstyz", "aou"] * 3) for _ in range(40)]
    forms = itertools.product(stems, ["", "ler", "im"], ["", "de", "nin", "ci"])
    gold = {"".join(form): [*filter(None, form)] for form in rng.sample([*forms], 300)}
    words = [*rng.choices([*gold], [1 / rank for rank in range(5, 305)], k=1500), *gold]
    return gold, [" ".join(words[n : n + 6]) + "." for n in range(0, len(words), 6)]


GOLD, LINES = invented()


def vocabulary(segmenter, lines=LINES):
    return {token for line in lines for token in segmenter.segment(line)}


@pytest.fixture(scope="module")
def segmenter():
    return learn([*LINES, "a/b + # ￭"], 51).segmenter


@pytest.fixture
def model(segmenter, tmp_path):
    segmenter.save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_it_finds_the_morphs_of_an_agglutinative_language(segmenter):
    assert sum(segmenter.morphs(word) == GOLD[word] for word in GOLD) > 0.85 * len(GOLD)
    stem = next(morphs[0] for morphs in GOLD.values())
    assert segmenter.segment(f"({stem}lerde).") == ["(￭", stem, "+ler", "+de", "￭)", "￭."]


@pytest.mark.parametrize("size", [50, 100, 250])
def test_the_vocabulary_has_the_size_asked_for(size, caplog):
    learnt = learn(LINES, size)
    assert learnt.size == len(vocabulary(learnt.segmenter)) == pytest.approx(size, rel=0.1)
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("size", "why"),
    [(5, "even single characters"), (35, "no more morphs worth splitting"), (900, "only 301")],
)
def test_a_size_out_of_reach_is_explained(size, why, caplog):
    assert f"Reached {learn(LINES, size).size} units, not {size}: " in caplog.text
    assert why in caplog.text


def test_a_text_of_one_word_gives_a_model():
    assert learn(["ev"], 1).segmenter.segment("ev eve") == ["ev", "ev", "+e"]


def test_the_model_does_not_depend_on_hashing_or_the_order_of_lines(tmp_path):
    for seed, lines in (("1", LINES), ("2", LINES[::-1])):
        text = toy.write_lines(tmp_path / "text", lines)
        arguments = ("lmvr", "learn", "-input", text, "-size", 80, "-model", tmp_path / seed)
        code = "from onmt_lmm.cli import main; main()"
        toy.python(code, *arguments, env={**os.environ, "PYTHONHASHSEED": seed})
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_learning_leaves_the_global_generator_alone():
    state = random.getstate()
    learn(LINES[:10], 30)
    assert random.getstate() == state


LOOKALIKES = [
    *"+/#￭￨％▁@ .'\t\u0301\u200d",
    "％FFED",
    "％FFE8",
    "+ler",
    "@@ ",
    "</s>",
    *[*GOLD][:3],
]


@given(st.lists(st.sampled_from(LOOKALIKES) | st.text(max_size=4)).map("".join))
@example("+ +ler ev+ler a + b +￭ ￭+ ++ C++ ％FFED ￭ a￨b 1/2")
def test_joining_gives_the_text_back(segmenter, text):
    tokens = segmenter.segment(text)
    assert join(tokens) == clean(text)
    assert clean(" ".join(tokens)).split() == tokens and "￨" not in "".join(tokens)


def test_only_a_morph_continues_a_word(segmenter):
    word = next(word for word in GOLD if len(segmenter.morphs(word)) == 3)
    tokens = segmenter.segment(f"+ +{word}+, a+")
    assert [continues_word(token) for token in tokens] == [0, 0, 0, 1, 1, 0, 0, 0, 0]


def test_whatever_a_decoder_emits_can_be_joined():
    assert join(["+ler", "<unk>", "+de", "(￭", "+de", "", "￭.", "ev"]) == "ler <unk>de (de. ev"


def test_a_very_long_word_takes_linear_time():
    word, start = "".join(GOLD) * 10, time.process_time()
    segmenter = learn([*LINES[:20], word[:400]], 100).segmenter
    assert len(word) > 25_000 and join(segmenter.segment(word)) == word
    assert time.process_time() - start < 15


def test_viterbi_finds_what_exhaustive_search_does():
    rng = random.Random(0)
    pieces = ["".join(each) for n in (1, 2, 3) for each in itertools.product("ab", repeat=n)]
    for word in ("a", "ab", "abba", "babab"):
        costs = [[rng.random() for _ in range(EDGE + 1)] for _ in range(EDGE + 1)]
        first, later = (
            {p: [rng.random() * len(p) for _ in CATEGORIES] for p in pieces} for _ in "12"
        )

        def paths(rest, state, table, costs=costs, later=later):
            if not rest:
                yield costs[state][EDGE], []
            for morph, to in itertools.product(filter(rest.startswith, table), range(EDGE)):
                for cost, path in paths(rest[len(morph) :], to, later):
                    yield costs[state][to] + table[morph][to] + cost, [(morph, to), *path]

        _, best = min(paths(word, EDGE, first))
        assert Chain(costs).segment(word, first, later) == best
        emissions = [(later if n else first)[morph] for n, (morph, _) in enumerate(best)]
        assert Chain(costs).tag(emissions) == [state for _, state in best]


def trainer_on(counts, kind=Trainer):
    baseline = Baseline(counts)
    baseline.epoch()
    return kind([(n, morphs) for n, _, morphs in baseline.model.get_segmentations()], 3, 5)


def test_an_epoch_ends_where_flatcats_own_search_does(monkeypatch):
    class Plain(Trainer):
        _operation_loop = FlatcatModel._operation_loop

        def viterbi_analyze(self, segments):
            self._chain = self.chain()
            return super().viterbi_analyze(segments)

    counts = {word: 1 + n % 7 for n, word in enumerate([*GOLD, "lerler", "dedede"])}
    fast = trainer_on(counts)
    before = [*fast.segmentations]
    fast.epoch(3, goal=0)
    forbidden = (*MorphUsageProperties.zero_transitions, ("STM", "PRE"), ("SUF", "PRE"))
    plain = trainer_on(counts, Plain)
    monkeypatch.setattr(MorphUsageProperties, "zero_transitions", forbidden)
    monkeypatch.setattr(flatcat.utils, "show_progress_bar", False)
    plain.epoch(3, goal=0)
    assert fast.segmentations == plain.segmentations != before
    assert fast.get_cost() == pytest.approx(plain.get_cost())


def test_a_prefix_never_follows_a_stem_or_a_suffix():
    stems = sorted({morphs[0] for morphs in GOLD.values()})
    analyses = [(1, [a, "re", b]) for a, b in zip(["x" * 6] * 40, stems)]
    trainer = Trainer(analyses + [(1, ["re", stem]) for stem in stems], 10, 5)
    tags = {" ".join(each.category for each in word.analysis) for word in trainer.segmentations}
    assert "PRE STM" in tags and not [t for t in tags if "STM PRE" in t or "SUF PRE" in t]


def test_a_saved_model_segments_as_before(segmenter, model):
    lines = [*LINES, "unseen wörds"]
    assert [*map(Segmenter.load(model).segment, lines)] == [*map(segmenter.segment, lines)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 3}, "has format 3.*Upgrade"),
        ({"format": "1"}, "not a whole LMVR model"),
        ({"kind": "bpe"}, "not a whole LMVR model"),
        ({"transitions": [[0] * 5] * 4}, "damaged"),
        ({"units": {"ev": [1, 2, 3]}}, "damaged"),
        ({"units": {"ev": [1, 2, 3, float("nan")]}}, "damaged"),
        ({"units": None}, "damaged"),
    ],
)
def test_a_changed_model_is_refused(model, change, message):
    model.write_text(json.dumps({**json.loads(model.read_bytes()), **change}))
    with pytest.raises(InputError, match=message):
        Segmenter.load(model)


def test_the_command_applies_and_joins_line_for_line(segmenter, model, tmp_path, capsys):
    lines = [LINES[0], "", "a+b / c"]
    text, morphs = tmp_path / "text", tmp_path / "morphs"
    text.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    main(["lmvr", "apply", "-model", str(model), "-input", str(text), "-output", str(morphs)])
    assert toy.lines_of(morphs) == [" ".join(segmenter.segment(line)) for line in lines]
    main(["lmvr", "join", "-input", str(morphs)])
    assert capsys.readouterr().out.splitlines() == lines


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_the_command_reads_and_writes_compressed_files(segmenter, tmp_path, suffix, module):
    model, text, morphs = (tmp_path / f"{name}.{suffix}" for name in ("model", "text", "morphs"))
    segmenter.save(model)
    text.write_bytes(module.compress(LINES[0].encode()))
    morphs.touch(0o640)
    main(["lmvr", "apply", "-model", str(model), "-input", str(text), "-output", str(morphs)])
    assert module.decompress(morphs.read_bytes()).decode().split() == segmenter.segment(LINES[0])
    assert morphs.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("learn -input text -model kept", "learn needs -size"),
        ("join -input text -size 9", "join takes no -size"),
        ("learn -input blank -model kept -size 9", "no words to learn from"),
        ("learn -input text -model no/model -size 9", "a folder that exists"),
        ("learn -input text -model text -size 9", "text is also an input"),
        ("apply -input text -model kept -output kept", "kept is also an input"),
        ("join -input - -", "standard input .* twice"),
        ("apply -input text -model missing", "missing: No such file"),
        ("apply -input text -model half", "half: not a whole LMVR model"),
        ("apply -input latin -model model.json -output kept", "latin, line 2: not UTF-8"),
    ],
)
def test_a_mistake_gets_one_line_and_spoils_no_file(model, arguments, message, monkeypatch):
    monkeypatch.chdir(model.parent)
    files = {"text": b"ev\n", "blank": b"\n.\n", "latin": b"ev\ng\xf6l\n", "kept": b"old"}
    files["half"] = model.read_bytes()[:500]
    for name, content in files.items():
        Path(name).write_bytes(content)
    with pytest.raises(SystemExit, match=f"^onmt_lmm lmvr: error: .*{message}"):
        main(["lmvr", *arguments.split()])
    assert {path.name: path.read_bytes() for path in Path().iterdir() if not path.suffix} == files


def test_the_boundary_script_scores_and_matches_sizes():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "lmvr_boundaries.py"))
    gold = {"evlerde": ["ev", "ler", "de"], "göl": ["göl"]}
    assert script["score"](lambda word: [word[:2], word[2:]], gold) == (0.5, 0.5, 0.5)
    assert script["score"](list, gold) == (0.25, 1, 0.4)
    assert script["units"](script["bpe"](GOLD, 60), GOLD) == pytest.approx(60, abs=2)


def test_a_model_keeps_the_word_split_of_its_format(model):
    assert Segmenter.load(model).segment("｟ph＃1｠.") == ["｟ph＃1｠", "￭."]
    content = {**json.loads(model.read_bytes()), "format": 1}
    del content["protect_words"]
    model.write_text(json.dumps(content))
    assert Segmenter.load(model).segment("｟ph＃1｠.")[0] == "｟￭"
