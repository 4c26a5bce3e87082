"""The character beam for a GPU: every place in it is spelled, so no step waits for the device."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pad

from onmt_lmm.model.layout import Grid
from onmt_lmm.search.character_beam import Candidate, CharacterBeam, Choice
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, SPECIALS, START

_STEPS_BETWEEN_WAITS = 6  # to learn whether any partial word is left


class DenseBeam(CharacterBeam):
    """It cannot be given words, and none can be barred."""

    def __call__(self, choice: Choice) -> list[list[Candidate]]:
        model, width, device = self.model, self.width, self.model.device
        sentences, patterns = len(choice.forced), choice.merits.size(1)
        must_end = self._tensor(choice.must_end)
        follows, grid = self._tensor(self._follows), Grid.of(choice.owners).to(device)
        merits = grid.padded(self._first_moves(choice), -torch.inf)
        scores, begun = merits.flatten(1).topk(min(width, merits[0].numel()))
        scores = pad(scores, (0, width - scores.size(1)), value=-torch.inf)  # (S, width)
        scores = scores.where(scores > scores[:, :1] - self.margin, -torch.inf)
        begun = pad(begun, (0, width - begun.size(1)))
        best = scores.new_full((sentences, self.keep), -torch.inf)
        best_at = torch.zeros_like(best, dtype=torch.long)  # step · width + place in the beam
        places = torch.arange(width, device=device).expand(sentences, -1)
        history = []  # for each step (S, width): a partial word's parent · V + its last symbol

        first_rows = torch.arange(sentences, device=device)[:, None] * width
        numbers = torch.arange(len(choice.owners), device=device)[:, None]
        prefixes = grid.padded(numbers)[..., 0].gather(1, begun // patterns)
        pattern = begun % patterns
        states = model.begin(prefixes.flatten(), pattern.flatten())
        words, symbols = (first_rows + places).flatten(), torch.full_like(begun, START)
        for step in range(self.longest):
            log_probs, states = model.spell(words, states, symbols.flatten())
            totals = log_probs.view(sentences, width, -1) + (scores[..., None] + self.reward)
            longer = totals + follows[symbols.clamp(max=len(SPECIALS))]
            if step == 0:
                forced = must_end[prefixes]
                endable = (forced | choice.may_end) & (pattern == 0)
                ending = totals[..., END_OF_SENTENCE].where(endable, -torch.inf)
                longer.masked_fill_(forced[..., None], -torch.inf)
            else:
                ending = longer[..., END_OF_WORD]
            best, chosen = torch.cat([best, ending], 1).topk(self.keep)
            best_at = torch.cat([best_at, places + step * width], 1).gather(1, chosen)
            longer[..., END_OF_WORD] = -torch.inf
            scores, moves = longer.flatten(1).topk(width)
            history.append(moves)
            bar = torch.maximum(best[:, -1:], best[:, :1] - self.margin) - self.grace
            alive = scores > torch.maximum(bar, scores[:, :1] - self.margin)
            scores = scores.where(alive, -torch.inf)
            if (step + 1) % _STEPS_BETWEEN_WAITS == 0 and not alive.any():
                break
            parents = (first_rows + moves // model.symbols).flatten()
            symbols = moves % model.symbols
            words, states = words[parents], states[parents]
        return self._trace(best, best_at, torch.stack(history), prefixes, scores[:, 0])

    def _trace(
        self, best: Tensor, best_at: Tensor, history: Tensor, prefixes: Tensor, stopped: Tensor
    ) -> list[list[Candidate]]:
        moves, prefix_of = history.cpu().numpy(), prefixes.tolist()

        def traced(sentence: int, merit: float, at: int) -> Candidate:
            steps, place = divmod(at, self.width)
            backwards = [END_OF_WORD if steps else END_OF_SENTENCE]
            for step in reversed(range(steps)):
                place, symbol = divmod(moves.item(step, sentence, place), self.model.symbols)
                backwards.append(symbol)
            return Candidate(prefix_of[sentence][place], tuple(backwards[::-1]), merit)

        return [
            self._kept((traced(sentence, *each) for each in zip(merits, places)), merit)
            for sentence, (merits, places, merit) in enumerate(
                zip(best.tolist(), best_at.tolist(), stopped.tolist())
            )
        ]
