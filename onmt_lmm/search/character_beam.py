"""The inner search: the best next words of every sentence."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from onmt_lmm.search.interface import SpellingModel
from onmt_lmm.text.inventory import (
    END_OF_SENTENCE,
    END_OF_WORD,
    JOIN_LEFT,
    JOIN_RIGHT,
    SPECIALS,
    START,
    Spelling,
)

# Dropping the partial words that cannot win means waiting for the device, so a GPU does it seldom.
STEPS_BETWEEN_WAITS = {"cpu": 1, "cuda": 6}
# A partial word is dropped once the reward for this many more symbols would not make it a keeper.
_SYMBOLS_OF_GRACE = 2


class Candidate(NamedTuple):
    prefix: int  # which of its sentence's prefixes the word extends
    word: Spelling
    merit: float  # of the prefix and the word together


class CharacterBeam:
    """Finds each sentence's `keep` best next words, with `width` partial words for each of those.

    A sentence's prefixes share one beam. A word's first move is its prefix and its pattern.
    A word is an optional left joiner, one or more characters, an optional right joiner and the
    end-of-word symbol. Other symbols are ruled out without renormalising, so a word's merit is
    its log-probability under the model, plus `reward` for each symbol.
    """

    def __init__(
        self, model: SpellingModel, width: int, keep: int, longest: int, reward: float = 0.0
    ) -> None:
        self._model, self._keep, self._longest = model, keep, longest
        self._width, self._reward = width * keep, reward
        self._steps_between_waits = STEPS_BETWEEN_WAITS.get(model.device.type, 1)
        # Row s says what may follow the special symbol s; the last row is for all characters.
        character = len(SPECIALS)
        follows = torch.full((character + 1, model.symbols), -torch.inf)
        follows[[START, JOIN_LEFT, character], character:] = 0
        follows[START, JOIN_LEFT] = follows[character, JOIN_RIGHT] = 0
        follows[[JOIN_RIGHT, character], END_OF_WORD] = 0
        self._follows = follows.to(model.device)

    def __call__(self, merits: Tensor, may_end: bool, must_end: Tensor) -> list[list[Candidate]]:
        """Each sentence's candidates, best first, given the merits (S, k, P) of its
        prefixes with each pattern.

        The end of the sentence is a candidate if `may_end`, and the only one where `must_end` (S,).
        """
        sentences, k, patterns = merits.shape
        model, width, device = self._model, self._width, merits.device
        merits = merits.clone()
        merits[..., 1:].masked_fill_(must_end[:, None, None], -torch.inf)
        scores, begun = merits.flatten(1).topk(min(width, k * patterns))
        scores = pad(scores, (0, width - scores.size(1)), value=-torch.inf)  # (S, width)
        begun = pad(begun, (0, width - begun.size(1)))
        best = scores.new_full((sentences, self._keep), -torch.inf)
        best_at = torch.zeros_like(best, dtype=torch.long)  # step · width + place in the beam
        places = torch.arange(width, device=device).expand(sentences, -1)
        history = []  # for each step (S, width): a partial word's parent · V + its last symbol

        live = (scores > -torch.inf).flatten().nonzero().squeeze(1)  # places that are spelled
        first = begun.flatten()[live]
        states = model.begin(live // width * k + first // patterns, first % patterns)
        words, symbols = torch.arange(len(live), device=device), torch.full_like(live, START)
        for step in range(self._longest + 1):
            spelt = model.spell(words, states, symbols)
            totals = spelt.log_probs + (scores.flatten()[live, None] + self._reward)
            longer = totals + self._follows[symbols.clamp(max=len(SPECIALS))]
            if step == 0:
                forced = must_end[live // width]
                endable = (forced | may_end) & (first % patterns == 0)
                ending = totals[:, END_OF_SENTENCE].where(endable, -torch.inf)
                longer.masked_fill_(forced[:, None], -torch.inf)
            else:
                ending = longer[:, END_OF_WORD].clone()
                longer[:, END_OF_WORD].fill_(-torch.inf)
            ended = _spread(ending, live, sentences, width)
            best, chosen = torch.cat([best, ended], 1).topk(self._keep)
            best_at = torch.cat([best_at, places + step * width], 1).gather(1, chosen)

            scores, moves = _spread(longer, live, sentences, width).topk(width)
            history.append(moves)
            rows = live.new_zeros(sentences * width)
            rows[live] = torch.arange(len(live), device=device)
            if (step + 1) % self._steps_between_waits == 0:
                # Log-probabilities only fall, so with no reward this drops no word that could win.
                live = (
                    (scores + _SYMBOLS_OF_GRACE * self._reward > best[:, -1:])
                    .flatten()
                    .nonzero()
                    .squeeze(1)
                )
                if not len(live):
                    break
            else:
                live = torch.arange(sentences * width, device=device)
            moved = moves.flatten()[live]
            parents = rows[live - live % width + moved // model.symbols]
            words, states, symbols = words[parents], spelt.states[parents], moved % model.symbols
        return self._trace(best, best_at, torch.stack(history), begun // patterns)

    def _trace(
        self, best: Tensor, best_at: Tensor, history: Tensor, prefixes: Tensor
    ) -> list[list[Candidate]]:
        moves, prefix_of = history.cpu().numpy(), prefixes.tolist()

        def traced(sentence: int, at: int) -> tuple[int, Spelling]:
            steps, place = divmod(at, self._width)
            backwards = [END_OF_WORD if steps else END_OF_SENTENCE]
            for step in reversed(range(steps)):
                place, symbol = divmod(moves.item(step, sentence, place), self._model.symbols)
                backwards.append(symbol)
            return prefix_of[sentence][place], tuple(backwards[::-1])

        candidates = []
        for sentence, found in enumerate(zip(best.tolist(), best_at.tolist())):
            distinct: dict[tuple[int, Spelling], float] = {}  # two patterns may spell one word
            for merit, at in zip(*found):
                if merit > -torch.inf:
                    distinct.setdefault(traced(sentence, at), merit)
            candidates.append([Candidate(*key, merit) for key, merit in distinct.items()])
        return candidates


def _spread(scores: Tensor, places: Tensor, sentences: int, width: int) -> Tensor:
    """Scores (N, ...) at their places in the beams, as (S, width · ...), and −∞ at the others."""
    spread = scores.new_full((sentences * width, *scores.shape[1:]), -torch.inf)
    return spread.index_copy_(0, places, scores).view(sentences, -1)
