"""Which model suits a text and a device, and how to train it in a given number of steps."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Optional

from onmt_lmm.compare.hyperparameters import (
    LINEAR_SCHEDULE,
    NO_STOCK_DECAY,
    SUBWORD_DROPOUT,
    VALIDATIONS,
    Tier,
    tiers_for,
    usual_epochs,
    usual_merges,
    usual_rate,
    with_warm_up,
)
from onmt_lmm.compare.subwords import Subwords
from onmt_lmm.compare.systems import ARCHITECTURES, Options
from onmt_lmm.recipe.texts import Corpus
from onmt_lmm.training.penalty import penalty_schedule

# From these numbers of target words, a GPU trains a Transformer, and a large one.
_TRANSFORMER_WORDS, _LARGE_TRANSFORMER_WORDS = 200_000, 5_000_000
_GPU_BATCH_WORDS, _LARGEST_GPU_BATCH = 2500, 256  # about 4,096 subwords; sentences
_GPU_PASSES = 5  # times a CPU's
# A layer needs this many target words of training for each entry of a square matrix of its width.
# With fewer, a narrower model gets further in the same time.
_WORDS_PER_ENTRY = 30
_FEW_PASSES, _MANY_PASSES = 4, 15  # Under the first nothing overfits, and over the second much may.
# More training than both of these would only overfit, so a run then leaves its time unspent.
_MOST_PASSES, _MOST_STEPS = 200, 5000
_LONGEST_WARM_UP = 1000
_SHORTEST_PERIOD, _LONGEST_PERIOD = 25, 5000  # steps between validations, which also save
_TUNING_RATE, _TUNING_PASSES = 0.001, 10


@dataclass(frozen=True)
class Recipe:
    description: str
    options: dict[str, Any]  # of onmt_train, but for the data, the subwords and the device
    subwords: Optional[Subwords]  # None where the model brings its own
    pass_steps: float  # for one pass over the text
    usual_steps: int  # without a limit
    least_steps: int  # With fewer, a smaller recipe is better.
    step_seconds: float  # a guess, until it is measured

    @property
    def batch_size(self) -> int:
        return self.options["batch_size"]

    @property
    def most_steps(self) -> int:
        return max(_MOST_STEPS, math.ceil(_MOST_PASSES * self.pass_steps))


def from_scratch(corpora: Mapping[str, Corpus], gpu: bool, given: Options) -> list[Recipe]:
    """Those that there is text enough for, from the smallest up."""
    texts = [each.text for each in corpora.values()]
    pairs, words = sum(map(len, texts)), sum(text.words for text in texts)
    if gpu and words >= _TRANSFORMER_WORDS:
        batch_size = min(_LARGEST_GPU_BATCH, math.ceil(_GPU_BATCH_WORDS * pairs / words))
        shapes = [_transformer(256, layers=3, batch_size=batch_size)]
        if words >= _LARGE_TRANSFORMER_WORDS:
            shapes.append(_transformer(512, layers=6, batch_size=batch_size))
    else:
        tiers = tiers_for(words, gpu)
        shapes = [{**_gru(tier), "dropout": [tiers[-1].dropout]} for tier in tiers]
    merges, dropout = usual_merges(corpora["train"].text.words), SUBWORD_DROPOUT
    subwords = Subwords(merges, merges, dropout, 0, lmvr=False, joint=False, shared=False)
    passes = usual_epochs(words) * (_GPU_PASSES if gpu else 1)

    def recipe(shape: Options) -> Recipe:
        options = _with_optimiser({**shape, **given}, pairs)
        width, layers, batch_size = (options[n] for n in ("hidden_size", "layers", "batch_size"))
        step_words = batch_size * words / pairs
        backbone = "a Transformer" if options["encoder_type"] == "transformer" else "a GRU"
        depth = f" and {layers} + {layers} layers" * (layers > 1)
        return Recipe(
            f"an LMM on {backbone} of width {width}{depth}",
            options,
            subwords,
            pass_steps=pairs / batch_size,
            usual_steps=math.ceil(passes * pairs / batch_size),
            least_steps=math.ceil(_WORDS_PER_ENTRY * layers * width**2 / step_words),
            step_seconds=_guess_step_seconds(width, step_words, gpu),
        )

    return [*map(recipe, shapes)]


def fine_tuning(
    corpora: Mapping[str, Corpus], is_lmm: bool, gpu: bool, given: Options
) -> list[Recipe]:
    """A pass is one over the new pairs, beside which the other corpora are mixed in."""
    new = corpora["train"]
    pairs = len(new.text) * sum(each.weight for each in corpora.values()) // new.weight
    # The features already mean something, so their penalty need not wait.
    penalty = {"lmm_rho_start": 0, "lmm_rho_ramp": 0} if is_lmm else {}
    # A small batch disturbs what the model knew, but a few hundred pairs need it to get any steps.
    own = {"batch_size": min(64, max(16, pairs // 30)), "learning_rate": _TUNING_RATE}
    options = _with_optimiser({**own, **penalty, **given}, pairs)
    pass_steps, step_words = pairs / options["batch_size"], options["batch_size"] * new.text.words
    steps = math.ceil(_TUNING_PASSES * pass_steps)
    guess = _guess_step_seconds(256, step_words / len(new.text), gpu)
    return [Recipe("fine-tuning", options, None, pass_steps, steps, 0, guess)]


def _gru(tier: Tier) -> Options:
    own = {"batch_size": tier.batch_size, "learning_rate": usual_rate(tier.width)}
    return {**ARCHITECTURES["lmm"].at_width(tier.width), **own}


def _transformer(width: int, layers: int, batch_size: int) -> Options:
    return {
        **ARCHITECTURES["lmm-transformer"].at_width(width),
        "layers": layers,
        "heads": width // 64,
        "dropout": [0.2],
        "label_smoothing": 0.1,
        "batch_size": batch_size,
        "normalization": "tokens",
        "learning_rate": usual_rate(width),
        "model_dtype": "fp16" if layers > 3 else "fp32",
    }


def _with_optimiser(options: Options, pairs: int) -> dict[str, Any]:
    batch_size = min(pairs, options["batch_size"])
    shared = {"optim": "muon", **LINEAR_SCHEDULE, **NO_STOCK_DECAY, "seed": 1}
    return {**shared, "bucket_size": 100 * batch_size, **options, "batch_size": batch_size}


def _guess_step_seconds(width: int, words: float, gpu: bool) -> float:
    """On one core, or on an H200, where a step is mostly launches and so hardly grows."""
    return 0.02 * (width / 256) ** 0.5 if gpu else words * 0.0012 * (width / 256) ** 1.3


def choose(recipes: Sequence[Recipe], steps_of: Callable[[Recipe], int]) -> Recipe:
    """The largest that gets enough steps, or else the smallest."""
    return next((r for r in reversed(recipes) if steps_of(r) >= r.least_steps), recipes[0])


def subwords_for(recipe: Recipe, steps: int) -> Optional[Subwords]:
    """Their dropout slows a short run down, and its vocabulary takes long to count."""
    if recipe.subwords and steps < _FEW_PASSES * recipe.pass_steps:
        return replace(recipe.subwords, src_dropout=0)
    return recipe.subwords


def for_steps(recipe: Recipe, steps: int, given: Options) -> dict[str, Any]:
    """Its options with those that follow the length of the run, and that stay if it goes on."""
    options, passes = dict(recipe.options), steps / recipe.pass_steps
    if not recipe.subwords:
        return options
    options |= {**recipe.subwords.options, "src_subword_alpha": recipe.subwords.src_dropout}
    if passes < _FEW_PASSES and "dropout" not in given:
        options["dropout"] = [0.1]
    if options["encoder_type"] == "transformer" and "decay_method" not in options:
        warm_up = {"warmup_steps": min(_LONGEST_WARM_UP, math.ceil(steps / 10))}
        options = dict(with_warm_up({**warm_up, **options, "train_steps": steps}))
    # Under a budget, -train_steps is only a cap, from which these would follow otherwise.
    start, ramp = penalty_schedule(steps, options.get("warmup_steps", 0))
    penalty = {"lmm_rho_start": start, "lmm_rho_ramp": ramp}
    return {**penalty, **options} if options["decoder_type"] == "lmm" else options


def validation(recipe: Recipe, steps: int) -> dict[str, Any]:
    """It is often enough to catch the best weights of a long run on little text."""
    period = math.ceil(min(steps, 2 * recipe.usual_steps) / VALIDATIONS)
    period = min(_LONGEST_PERIOD, max(period, min(steps, _SHORTEST_PERIOD)))
    # Perplexity is cheaper and steadier, but it turns up long before translations get worse.
    criterion = "chrf" if steps >= _MANY_PASSES * recipe.pass_steps else "ppl"
    return {"valid_steps": period, "save_checkpoint_steps": period, "best_checkpoint": criterion}
