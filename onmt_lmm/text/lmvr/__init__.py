"""Linguistically motivated vocabulary reduction (Ataman et al. 2017): `evlerde` as `ev +ler +de`.

Using a model needs only these names. `learning.learn` makes one, and imports Morfessor to do it.
"""

from onmt_lmm.text.lmvr.segmenter import Segmenter
from onmt_lmm.text.lmvr.tokens import continues_word, join

__all__ = ["Segmenter", "continues_word", "join"]
