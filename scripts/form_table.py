"""Write an analyser's reading of each word of a text, as a table for -lexicon.

python scripts/form_table.py zemberek train.tr tr.tsv
"""

import sys

from onmt_lmm.evaluation.analysers import load_analyser
from onmt_lmm.text.files import read_lines, writing
from onmt_lmm.text.words import split_words

choice, text, out = sys.argv[1:]
analyser = load_analyser(choice)
found = {word.text for line in read_lines(text) for word in split_words(line)}
# A capital counts only in a word that never stands without one.
words = sorted(w for w in found if w.isalpha() and (w.islower() or w.lower() not in found))
with writing(out) as file:
    for word, (lemma, *tags) in zip(words, analyser.analyse(words)):
        if tags or not analyser.tags:
            file.write(f"{lemma}\t{word}\t{';'.join(tag[1:] for tag in tags) or 'X'}\n")
