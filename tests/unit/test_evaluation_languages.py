"""Scripts without spaces, and several references."""

from importlib.util import find_spec

import pytest
from pytest import approx
from sacrebleu.metrics import BLEU

from onmt_lmm.errors import InputError
from onmt_lmm.evaluation.languages import bleu_tokeniser, words_of
from onmt_lmm.evaluation.suite import Run, System, count_words, evaluate

CHINESE = ["猫在窗户旁边睡觉。", "Anna昨天买了3本新书。"]
JAPANESE = ["猫は窓のそばで寝ています。"]
THAI = ["แมวนอนอยู่ข้างหน้าต่าง"]
FOR_JAPANESE = "ja-mecab" if find_spec("ipadic") else "char"


def scored(reference, output, **material):
    evaluation = evaluate(reference, [System("x", [Run(output)])], resamples=100, **material)
    values = {key: score.value for key, score in evaluation.systems[0].scores.items()}
    return values, {measure.key: measure.signature for measure in evaluation.measures}


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        *((["ni hao"], tag, "zh") for tag in ("zh", "zh-CN", "zho_Hans", "ZH_tw", "cmn")),
        *((CHINESE, tag, "zh") for tag in (None, "cn", "tgt")),
        *((JAPANESE, tag, FOR_JAPANESE) for tag in (None, "ja", "jpn_Jpan")),
        (["고양이가 잔다"], "ko", "ko-mecab" if find_spec("mecab_ko") else "13a"),
        (["고양이가 잔다"], None, "13a"),
        *((THAI, tag, "char") for tag in (None, "th")),
        (["ឆ្មាកំពុងដេក"], "km", "char"),
        (["The sign 猫 means a cat."], None, "13a"),
        (["Katten sover."], "no", "13a"),
    ],
)
def test_the_tokeniser(text, language, expected):
    assert bleu_tokeniser(text, language) == expected


@pytest.mark.parametrize("text", [CHINESE[:1], JAPANESE, THAI])
def test_a_perfect_translation_without_spaces_scores_100(text):
    assert scored(text, text)[0]["bleu"] == approx(100)


def test_chinese_scores_as_in_sacrebleu_and_its_words_are_characters():
    output = ["猫在大门旁边睡觉。", CHINESE[1]]
    material = {"frequencies": count_words(CHINESE), "source": ["A cat.", "Anna got 3 books."]}
    values, signatures = scored(CHINESE, output, **material)
    assert values["bleu"] == approx(BLEU(trg_lang="zh").corpus_score(output, [CHINESE]).score)
    assert (values["unseen_rate"], values["names"]) == approx((100 * 2 / 16, 100))
    assert "each character is a word" in signatures["unseen_rate"]


def test_a_character_keeps_its_marks():
    assert words_of("อยู่ TV机") == ["อ", "ยู่", "TV", "机"]


def test_a_word_with_a_joiner_inside_is_unseen_as_a_whole():
    text = ["ಕಾರ್\u200cಗಳು ಬಂದವು"]
    training = count_words(["ಕಾರ್ ಬಂದವು", "ಪೆನ್\u200cಗಳು"])
    assert scored(text, text, frequencies=training)[0]["unseen_rate"] == 50


def test_several_references():
    first, second = ["a b c d e", "f g h i j k l m"], ["a b c x y", ""]
    output = ["a b c x e", "f g h"]
    values, signatures = scored([first, second], output, frequencies={"a": 1})
    # A blank line is no reference, so its length of 0 does not lift the brevity penalty.
    assert values["bleu"] == approx(BLEU().corpus_score(output, [first, [second[0], None]]).score)
    alone, _ = scored(first, output, frequencies={"a": 1})
    assert values["bleu"] > alone["bleu"]
    for key in ("rare_f1", "trigram_kl"):
        assert values[key] == alone[key]
        assert signatures[key].endswith("first reference only")
    with pytest.raises(InputError, match="another reference has 1 sentences"):
        scored([first, second[:1]], output)
