"""The character beam for a GPU: every place in it is spelled, so no step waits for the device."""

from __future__ import annotations

import torch
from torch.nn.functional import pad

from onmt_lmm.data.layout import Grid
from onmt_lmm.model.state import select_rows
from onmt_lmm.search.character_beam import BeamState, Candidate, CharacterBeam, transitions
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, SPECIALS, START

_STEPS_BETWEEN_WAITS = 6  # to learn whether any partial word is left


class DenseBeam(CharacterBeam):
    """It cannot be given words, and none can be barred."""

    def __call__(self, beam: BeamState) -> list[list[Candidate]]:
        model, width, device = self.model, self.width, self.model.device
        sentences, patterns = len(beam.forced), beam.scores.size(1)
        must_end = self._tensor(beam.must_end)
        grid = Grid.of(beam.owners).to(device)
        first = grid.padded(self._first_moves(beam), -torch.inf)
        scores, begun = first.flatten(1).topk(min(width, first[0].numel()))
        scores = pad(scores, (0, width - scores.size(1)), value=-torch.inf)  # (S, width)
        scores = scores.where(scores > scores[:, :1] - self.margin, -torch.inf)
        begun = pad(begun, (0, width - begun.size(1)))
        best = scores.new_full((sentences, self.keep), -torch.inf)
        best_at = torch.zeros_like(best, dtype=torch.long)  # step · width + place in the beam
        places = torch.arange(width, device=device).expand(sentences, -1)
        history = []  # for each step (S, width): a partial word's parent · V + its last symbol

        first_rows = torch.arange(sentences, device=device)[:, None] * width
        numbers = torch.arange(len(beam.owners), device=device)[:, None]
        prefixes = grid.padded(numbers)[..., 0].gather(1, begun // patterns)
        pattern = begun % patterns
        symbols = torch.full_like(begun, START)
        state = model.begin(beam.state, prefixes.flatten(), pattern.flatten())
        log_probs, state = model.spell(state, symbols.flatten())
        size = log_probs.size(1)
        follows = self._tensor(transitions(size))
        for step in range(self.longest):
            totals = log_probs.view(sentences, width, -1) + (scores[..., None] + self.reward)
            longer = totals + follows[symbols.clamp(max=len(SPECIALS))]
            if step == 0:
                forced = must_end[prefixes]
                endable = (forced | beam.may_end) & (pattern == 0)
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
            parents, symbols = (first_rows + moves // size).flatten(), moves % size
            log_probs, state = model.spell(select_rows(state, parents), symbols.flatten())
        taken, prefix_of = torch.stack(history).cpu().numpy(), prefixes.tolist()

        def traced(sentence: int, score: float, at: int) -> Candidate:
            steps, place = divmod(at, width)
            backwards = [END_OF_WORD if steps else END_OF_SENTENCE]
            for step in reversed(range(steps)):
                place, symbol = divmod(taken.item(step, sentence, place), size)
                backwards.append(symbol)
            return Candidate(prefix_of[sentence][place], tuple(backwards[::-1]), score)

        kept = zip(best.tolist(), best_at.tolist(), scores[:, 0].tolist())
        return [
            self._kept((traced(sentence, *each) for each in zip(values, ats)), stopped)
            for sentence, (values, ats, stopped) in enumerate(kept)
        ]
