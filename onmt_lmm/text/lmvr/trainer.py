"""Morfessor FlatCat with LMVR's weight on the lexicon and its rule on prefixes.

The model, its costs and its proposals are FlatCat's. To price a proposal, FlatCat retags every
word that it touches. Here that is done once for each pair of neighbouring categories.
"""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from flatcat import WORD_BOUNDARY, CategorizedMorph, FlatcatModel, MorphUsageProperties
from flatcat.flatcat import TransformationRule, WordAnalysis
from flatcat.utils import LOGPROB_ZERO

from onmt_lmm.text.lmvr.hmm import CATEGORIES, Chain, Costs

_STATES = (*CATEGORIES, WORD_BOUNDARY)
_INDEX = {name: index for index, name in enumerate(_STATES)}
_FORBIDDEN = {*MorphUsageProperties.zero_transitions, ("STM", "PRE"), ("SUF", "PRE")}
_NEVER = 100.0 * LOGPROB_ZERO  # dearer than a transition that has merely not been seen
_LEAST_GAIN = 1e-6  # above rounding errors
_TAG_SAVING = 5.0  # nats: a generous guess at what a join saves on categories, each time it applies

logging.getLogger("flatcat").setLevel(logging.ERROR)  # it warns about files that it was not given

_Morphs = tuple[CategorizedMorph, ...]


class _Site(NamedTuple):
    """Adjacent matches of a proposal in a word, and the categories around them."""

    left: str
    morphs: _Morphs
    right: str


class Trainer(FlatcatModel):
    def __init__(
        self, analyses: Iterable[tuple[int, Sequence[str]]], perplexity: float, length: float
    ) -> None:
        """From each word's count and morphs, and the thresholds for an affix and for a stem."""
        super().__init__(
            MorphUsageProperties(perplexity, length_threshold=length, min_perplexity_length=1)
        )
        self._lexicon_weight = 1.0
        self.add_corpus_data(analyses)
        self.initialize_hmm()
        self.reestimate_probabilities()  # it ends on a retagging that it has not counted

    def epoch(self, lexicon_weight: float, goal: int) -> None:
        """Split, join and resegment. The number of morphs stays between what it was and `goal`."""
        self._lexicon_weight = lexicon_weight
        self._fewest, self._most = sorted((self.num_constructions, goal))
        for proposals in (
            self._op_split_generator,
            self._op_join_generator,
            self._op_resegment_generator,
        ):
            self._chain, self._lexicon = self.chain(), self.emissions()
            self._operation_loop(proposals())
            self.reestimate_probabilities()

    def chain(self) -> Chain:
        cost = self._corpus_coding.log_transitionprob
        return Chain(
            [[_NEVER if (a, b) in _FORBIDDEN else cost(a, b) for b in _STATES] for a in _STATES]
        )

    def emissions(self) -> dict[str, Costs]:
        return {morph: self._emission(morph) for morph in self._morph_usage.seen_morphs()}

    def _emission(self, morph: str) -> Costs:
        return self._corpus_coding._emission_helper(morph)

    def get_cost(self) -> float:
        return (
            self._corpus_coding.get_cost() + self._lexicon_weight * self._lexicon_coding.get_cost()
        )

    def viterbi_tag_corpus(self) -> int:
        self._chain = self.chain()
        return super().viterbi_tag_corpus()

    def viterbi_tag(self, segments: _Morphs) -> _Morphs:
        return self._tagged(self.detag_word(segments), WORD_BOUNDARY, WORD_BOUNDARY)

    def viterbi_analyze(self, segments: _Morphs) -> tuple[_Morphs, None]:
        word = "".join([each.morph for each in segments])
        found = self._chain.segment(word, self._lexicon, self._lexicon)
        return tuple([CategorizedMorph(morph, _STATES[state]) for morph, state in found]), None

    def _tagged(self, morphs: Sequence[str], left: str, right: str) -> _Morphs:
        states = self._chain.tag([*map(self._emission, morphs)], _INDEX[left], _INDEX[right])
        return tuple([CategorizedMorph(morph, _STATES[n]) for morph, n in zip(morphs, states)])

    def _operation_loop(self, proposals: Iterable[tuple[list, set[int], Any, Any]]) -> None:
        """Take the best of each proposal's alternatives, if it lowers the cost."""
        for alternatives, words, _, _ in proposals:
            rule = alternatives[0].rule
            places = [(word, *found) for word in words for found in self._sites(rule, word)]
            if not places:
                continue
            sites: dict[_Site, int] = defaultdict(int)
            for word, _, site in places:
                sites[site] += self.segmentations[word].count
            old = self.detag_word(rule)
            count = sum(n * len(site.morphs) for site, n in sites.items()) // len(old)
            results = [
                each.result for each in alternatives if self._may_pay(old, each.result, count)
            ]
            if results and (best := self._choose(old, results, sites, count)):
                self._rewrite(places, best)

    def _may_pay(self, old: Sequence[str], result: _Morphs, count: int) -> bool:
        """False for what is not worth pricing, which is most splits and joins."""
        new = self.detag_word(result)
        unknown = {morph for morph in new if morph not in self}
        if result[0].category or not unknown:
            return True
        if len(new) == 2:
            return len(unknown) == 1
        left, right = map(self.morph_count, old)
        if min(left, right) <= count:  # the new morph takes an old one's place
            return True
        saved = math.log(count * self._corpus_coding.tokens / (left * right)) + _TAG_SAVING
        return count * saved > self._lexicon_weight * self._lexicon_coding.get_codelength(new[0])

    def _sites(self, rule: TransformationRule, word: int) -> Iterator[tuple[int, _Site]]:
        """Where a rule matches in a word, taking matches from the left as FlatCat does."""
        morphs, width, start = self.segmentations[word].analysis, len(rule), 0
        while start + width <= len(morphs):
            end = start
            while end + width <= len(morphs) and rule.match_at(morphs, end):
                end += width
            if end > start:
                left = morphs[start - 1].category if start else WORD_BOUNDARY
                right = morphs[end].category if end < len(morphs) else WORD_BOUNDARY
                yield start, _Site(left, morphs[start:end], right)
            start = end + 1

    def _choose(
        self, old: Sequence[str], results: list[_Morphs], sites: Mapping[_Site, int], count: int
    ) -> dict[_Site, _Morphs]:
        """What best replaces each site, or nothing. The model's counts are left as chosen."""
        least, best, chosen = self.get_cost() - _LEAST_GAIN, old, {}
        self._count_morphs(old, -count)
        for result in results:
            new = self.detag_word(result)
            self._count_morphs(new, count)
            tagged = {
                site: result
                if result[0].category
                else self._tagged(new * (len(site.morphs) // len(old)), site.left, site.right)
                for site in sites
            }
            self._count_tags(sites, tagged, 1)
            cost = self.get_cost()
            if cost < least and self._fewest <= self._lexicon_coding.boundaries <= self._most:
                least, best, chosen = cost, new, tagged
            self._count_tags(sites, tagged, -1)
            self._count_morphs(new, -count)
        self._count_morphs(best, count)
        if chosen:
            self._count_tags(sites, chosen, 1)
            self._chain = self.chain()
        return chosen

    def _count_morphs(self, morphs: Sequence[str], count: int) -> None:
        for morph in morphs:
            self._modify_morph_count(morph, count)

    def _count_tags(
        self, sites: Mapping[_Site, int], new: Mapping[_Site, _Morphs], sign: int
    ) -> None:
        emissions: dict[tuple[str, str], int] = defaultdict(int)
        transitions: dict[tuple[str, str], int] = defaultdict(int)
        for site, count in sites.items():
            for morphs, change in ((site.morphs, -sign * count), (new[site], sign * count)):
                previous = site.left
                for each in morphs:
                    emissions[each.category, each.morph] += change
                    transitions[previous, each.category] += change
                    previous = each.category
                transitions[previous, site.right] += change
        for pair, change in emissions.items():
            self._corpus_coding.update_emission_count(*pair, change)
        for pair, change in transitions.items():
            self._corpus_coding.update_transition_count(*pair, change)
        self._corpus_coding.clear_transition_cache()

    def _rewrite(self, places: list[tuple[int, int, _Site]], new: Mapping[_Site, _Morphs]) -> None:
        for word, start, site in reversed(places):
            count, old = self.segmentations[word]
            morphs = old[:start] + new[site] + old[start + len(site.morphs) :]
            self.segmentations[word] = WordAnalysis(count, morphs)
            for each in site.morphs:
                self.morph_backlinks[each.morph].discard(word)
            for each in morphs:
                self.morph_backlinks[each.morph].add(word)
