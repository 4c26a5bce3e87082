"""Makes users' text safe in Markdown and in LaTeX."""

import re

from onmt_lmm.evaluation.tables import BETTER, DIFFERENT, WORSE

# Markup anywhere, and what would open a list or a rule at the start of a note.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$#]|^[-+](?![\d.])|^(\d+)([.)])(?= )")
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        **{character: f"{{{character}}}" for character in "[]*"},  # arguments to a row's \\
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar\allowbreak{}",
        "±": r"$\pm$",
        BETTER: r"$\blacktriangle$",
        WORSE: r"$\blacktriangledown$",
        DIFFERENT: r"$\blacklozenge$",
    }
)


def escape_markdown(value: object) -> str:
    return _MARKDOWN.sub(lambda m: f"{m[1] or ''}\\{m[2] or m[0]}", " ".join(str(value).split()))


def escape_latex(value: object) -> str:
    return " ".join(str(value).split()).translate(_LATEX).replace("--", "-{}-")
