"""The inner search: the best next words of every sentence."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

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

# Dropping the prefixes that cannot win means waiting for the device, so a GPU does it seldom.
STEPS_BETWEEN_WAITS = {"cpu": 1, "cuda": 6}


class Candidate(NamedTuple):
    prefix: int  # which of its sentence's prefixes the word extends
    word: Spelling
    log_prob: float  # of the prefix and the word together


class CharacterBeam:
    """Spells up to `width` words for each prefix, and keeps each sentence's `keep` best.

    A word is an optional left joiner, one or more characters, an optional right joiner and the
    end-of-word symbol. Other symbols are ruled out without renormalising, so a word's score is
    its log-probability under the model.
    """

    def __init__(self, model: SpellingModel, width: int, keep: int, longest: int) -> None:
        self._model, self._width, self._keep, self._longest = model, width, keep, longest
        self._steps_between_waits = STEPS_BETWEEN_WAITS.get(model.device.type, 1)
        # Row s says what may follow the special symbol s; the last row is for all characters.
        character = len(SPECIALS)
        follows = torch.full((character + 1, model.symbols), -torch.inf)
        follows[[START, JOIN_LEFT, character], character:] = 0
        follows[START, JOIN_LEFT] = follows[character, JOIN_RIGHT] = 0
        follows[[JOIN_RIGHT, character], END_OF_WORD] = 0
        self._follows = follows.to(model.device)

    def __call__(
        self, states: Tensor, log_probs: Tensor, may_end: bool, must_end: Tensor
    ) -> list[list[Candidate]]:
        """Each sentence's candidates, best first, given its prefixes' log-probabilities (S, k).

        The end of the sentence is a candidate if `may_end`, and the only one where `must_end` (S,).
        """
        sentences, k = log_probs.shape
        width, device = self._width, log_probs.device
        best = log_probs.new_full((sentences, self._keep), -torch.inf)
        best_at = torch.zeros_like(best, dtype=torch.long)  # step · k · width + place in the step
        places = torch.arange(k * width, device=device).expand(sentences, -1)
        history = []  # for each step (S·k, width): a partial word's parent · V + its last symbol

        prefixes = torch.arange(sentences * k, device=device)  # (P,) those still being spelled
        scores = log_probs.reshape(-1, 1)  # (P, w): w is 1 at first, then up to `width`
        symbols = torch.full_like(scores, START, dtype=torch.long)
        states = states.unsqueeze(1)
        for step in range(self._longest + 1):
            spelt = self._model.spell(
                prefixes.repeat_interleave(scores.size(1)), states.flatten(0, 1), symbols.flatten()
            )
            totals = spelt.log_probs.unflatten(0, scores.shape) + scores.unsqueeze(2)  # (P, w, V)
            longer = totals + self._follows[symbols.clamp(max=len(SPECIALS))]
            ended = best.new_full((sentences * k, width), -torch.inf)
            if step == 0:
                forced = must_end.repeat_interleave(k)[:, None]
                ended[:, :1] = totals[..., END_OF_SENTENCE].where(forced | may_end, -torch.inf)
                longer.masked_fill_(forced.unsqueeze(2), -torch.inf)
            else:
                ended[prefixes, : scores.size(1)] = longer[..., END_OF_WORD]
                longer[..., END_OF_WORD].fill_(-torch.inf)
            best, chosen = torch.cat([best, ended.view(sentences, -1)], 1).topk(self._keep)
            best_at = torch.cat([best_at, places + step * k * width], 1).gather(1, chosen)

            scores, moves = longer.flatten(1).topk(min(width, longer[0].numel()))
            history.append(moves.new_zeros(sentences * k, width))
            history[-1][prefixes, : moves.size(1)] = moves
            rows = torch.arange(len(prefixes), device=device)
            if (step + 1) % self._steps_between_waits == 0:
                # Log-probabilities only fall: below its sentence's worst keeper, a word is lost.
                rows = (scores[:, 0] > best[prefixes // k, -1]).nonzero().squeeze(1)
                if not len(rows):
                    break
                prefixes, scores, moves = prefixes[rows], scores[rows], moves[rows]
            symbols, parents = moves % self._model.symbols, moves // self._model.symbols
            states = spelt.states.unflatten(0, totals.shape[:2])[rows[:, None], parents]
        return self._trace(best.tolist(), best_at.tolist(), torch.stack(history), k)

    def _trace(
        self, best: list[list[float]], best_at: list[list[int]], history: Tensor, k: int
    ) -> list[list[Candidate]]:
        moves = history.cpu().numpy()

        def candidate(sentence: int, log_prob: float, at: int) -> Candidate:
            steps, place = divmod(at, k * self._width)
            prefix, beam = divmod(place, self._width)
            backwards = [END_OF_WORD if steps else END_OF_SENTENCE]
            for step in reversed(range(steps)):
                move = moves.item(step, sentence * k + prefix, beam)
                beam, symbol = divmod(move, self._model.symbols)
                backwards.append(symbol)
            return Candidate(prefix, tuple(backwards[::-1]), log_prob)

        return [
            [candidate(sentence, *pair) for pair in zip(*found) if pair[0] > -torch.inf]
            for sentence, found in enumerate(zip(best, best_at))
        ]
