"""`onmt_build_vocab` on the text that our training reads: cleaned, unpacked and with no blanks."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Callable

import yaml
from onmt.utils.logging import logger
from onmt.utils.misc import check_path

from onmt_lmm.data.corpus import usable_pairs
from onmt_lmm.hosts.opennmt.data import lmvr_transform, tokenisation
from onmt_lmm.hosts.opennmt.data.corpora import PATHS, entries
from onmt_lmm.hosts.opennmt.options import flags
from onmt_lmm.hosts.opennmt.options.resolution import family_of
from onmt_lmm.hosts.opennmt.options.rules import hosts_checks
from onmt_lmm.text import files


def _inputs(opt: Namespace) -> list[str]:
    named = [entry.get(key) for entry in entries(opt).values() for key in PATHS]
    models = [] if opt.learn_subwords else [getattr(opt, name) for name in tokenisation.FILES]
    return [str(path) for path in (*named, *models) if path]


def is_ours(opt: Namespace) -> bool:
    """Whether the config is for one of our runs, or names a file that the host cannot open."""
    ignored, paths = flags.ignored(opt), [*_inputs(opt), opt.src_vocab, opt.tgt_vocab or ""]
    asked = family_of(ignored.get("decoder_type")) or ignored.keys() & flags.TRAINING.keys()
    plain = all(map(files.is_plain, paths))
    return bool(asked) or lmvr_transform.is_used(opt, entries(opt)) or not plain


def build_vocab(opt: Namespace, stock: Callable[[Namespace], None]) -> None:
    folder, corpora = Path(files.scratch_path("")), entries(opt)
    outputs = {"src": opt.src_vocab} | ({} if opt.share_vocab else {"tgt": opt.tgt_vocab})
    outputs |= {f"src_feat{n}": f"{opt.src_vocab}_feat{n}" for n in range(opt.n_src_feats)}
    files.refuse_overwriting(outputs.values(), _inputs(opt))
    for number, entry in enumerate(corpora.values()):
        if all(entry.get(key) for key in PATHS):
            copies = [str(folder / f"{number}.{key}") for key in PATHS]
            with files.writing(copies[0]) as sources, files.writing(copies[1]) as targets:
                for source, target in usable_pairs(*(str(entry[key]) for key in PATHS)):
                    sources.write(f"{source}\n")
                    targets.write(f"{target}\n")
            entry.update(zip(PATHS, copies))
            opt.data = yaml.safe_dump(corpora, sort_keys=False)
    if not opt.learn_subwords:
        tokenisation.unpack_files(opt, *tokenisation.FILES)
    with hosts_checks():
        for path in outputs.values():
            if path and not files.is_stream(path):
                check_path(path, exist_ok=opt.overwrite, log=logger.warning)
        opt.src_vocab, opt.tgt_vocab = str(folder / "src"), opt.tgt_vocab and str(folder / "tgt")
        stock(opt)
    for name, path in outputs.items():
        with files.writing(path, binary=True) as file:
            file.write((folder / name).read_bytes())
