"""The character beam for a GPU: every place in it is spelled, so no step waits for the device.

All steps have the same shapes. The host reads the result once, at the word's end.
"""

from __future__ import annotations

import torch
from torch.nn.functional import pad

from onmt_lmm.data.layout import Grid, to_device
from onmt_lmm.data.transfer import downloaded
from onmt_lmm.model.state import select_rows
from onmt_lmm.search.character_beam import BeamState, Candidate, CharacterBeam, transitions
from onmt_lmm.text.inventory import END_OF_SENTENCE, END_OF_WORD, SPECIALS, START

_STEPS_BETWEEN_WAITS = 32  # the furthest that the host may run ahead of the device


class DenseBeam(CharacterBeam):
    """It cannot be given words, and none can be barred."""

    def __call__(self, beam: BeamState) -> list[list[Candidate]]:
        model, width, device = self.model, self.width, self.model.device
        sentences, patterns = len(beam.forced), beam.scores.size(1)
        must_end, grid = to_device(device, beam.must_end, Grid.of(beam.owners))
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
        # The device clears this when no partial word is left. Steps after that change nothing, so
        # it does no harm if the host sees it late.
        going = torch.ones((), dtype=torch.bool, pin_memory=device.type == "cuda")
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
            going.copy_(alive.any(), non_blocking=(step + 1) % _STEPS_BETWEEN_WAITS > 0)
            if not going:
                break
            parents, symbols = (first_rows + moves // size).flatten(), moves % size
            log_probs, state = model.spell(select_rows(state, parents), symbols.flatten())
        values, stopped, *indices = downloaded(
            best, scores[:, 0], best_at, prefixes, torch.stack(history)
        )
        ends, prefix_of, taken = (each.astype(int) for each in indices)

        def traced(sentence: int, score: float, at: int) -> Candidate:
            steps, place = divmod(at, width)
            backwards = [END_OF_WORD if steps else END_OF_SENTENCE]
            for step in reversed(range(steps)):
                place, symbol = divmod(taken.item(step, sentence, place), size)
                backwards.append(symbol)
            return Candidate(prefix_of.item(sentence, place), tuple(backwards[::-1]), score)

        kept = zip(values.tolist(), ends.tolist(), stopped.tolist())
        return [
            self._kept((traced(sentence, *each) for each in zip(totals, ats)), bar)
            for sentence, (totals, ats, bar) in enumerate(kept)
        ]
