"""Make a data folder of Multi30k English–Czech, for `compare` and for multi30k-en-cs.yaml.

    python recipes/multi30k.py multi30k               # fetches it
    python recipes/multi30k.py multi30k -copy FOLDER  # takes your copy, zipped or not

Multi30k is by Elliott et al. (2016) and Barrault et al. (2018), for non-commercial research.
"""

from __future__ import annotations

import argparse
import gzip
import hashlib
import sys
import zlib
from pathlib import Path
from urllib.request import urlopen

import pyonmttok

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import replacing

ADDRESS = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
PUBLISHED_AS = {"train": "train", "dev": "val", "test": "test_2016_flickr"}
# Of the unzipped files, which have no BOM and end each line with a line feed.
SHA256 = {
    "train.en": "460a15fbd157e34a7a9957ee388c1ca247fe47af3ef25fb50442af6c274e0fc6",
    "train.cs": "2be68b38c8d586ff4f54eb13cc6e1baaaa053695b3f070d3038303a47f2268da",
    "dev.en": "1f2a23d992769b5b3d209b0a10dd0b77c08cceb1f20dfb97ed0aafa49d107227",
    "dev.cs": "d53827e469b0a1ca8d57e9e26b2b64c4bc4b33f5479c7b03ae87ae5c882c3e33",
    "test.en": "399a4382932c1aadd3ceb9bef1008d388a64c76d4ae4e9d4728c6f4301cac182",
    "test.cs": "45adb85f688de8407fddcbe1b36dca15d12aab868149b337e2576f2d6d2ff8d8",
}
MERGES = 4000


def read(name: str, copy: Path | None) -> bytes:
    """The checked content of a file such as `dev.cs`."""
    split, language = name.split(".")
    published = f"{PUBLISHED_AS[split]}.{language}"
    if copy:
        names = dict.fromkeys([f"{published}.gz", published, name])
        path = next((copy / each for each in names if (copy / each).is_file()), None)
        if path is None:
            raise InputError(f"{copy} has none of {', '.join(names)}")
        origin = path.absolute().as_uri()
    else:
        origin = f"{ADDRESS}/{published}.gz"
    try:
        with urlopen(origin, timeout=60) as response:
            saved = gzip.decompress(response.read()) if origin.endswith(".gz") else response.read()
        text = saved.decode("utf-8-sig")
    except (OSError, EOFError, zlib.error, UnicodeError) as error:
        raise InputError(f"cannot read {origin}: {error}") from error
    content = (text.replace("\r\n", "\n").rstrip("\n") + "\n").encode()
    if hashlib.sha256(content).hexdigest() != SHA256[name]:
        raise InputError(
            f"{origin} is not Multi30k's {published}: its checksum differs. "
            "It may be tokenised, edited or cut short."
        )
    return content


def make(out: Path, copy: Path | None) -> None:
    files = {out / name: read(name, copy) for name in SHA256}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path} holds other text. Give a new folder.")
    out.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        with replacing(path) as scratch:
            scratch.write_bytes(content)
    for language in ("en", "cs"):
        tokenizer = pyonmttok.Tokenizer("aggressive", joiner_annotate=True)
        learner = pyonmttok.BPELearner(tokenizer=tokenizer, symbols=MERGES)
        learner.ingest_file(str(out / f"train.{language}"))
        with replacing(out / f"bpe.{language}") as scratch:
            learner.learn(str(scratch))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path, help="the folder to make")
    parser.add_argument("-copy", "--copy", type=Path, help="a folder that has the files already")
    options = parser.parse_args()
    try:
        make(options.out, options.copy)
    except (InputError, OSError) as error:
        sys.exit(f"{parser.prog}: error: {error}")


if __name__ == "__main__":
    main()
