"""Writes pairs of sentences as plain parallel files, or the way an IWSLT release holds them."""

from pathlib import Path


def write_parallel(prefix, languages, pairs, frame=lambda lines: lines, ending=""):
    prefix.parent.mkdir(parents=True, exist_ok=True)
    for language, lines in zip(languages, zip(*pairs)):
        text = "".join(f"{line}\n" for line in frame(lines))
        Path(f"{prefix}.{language}{ending}").write_text(text, encoding="utf-8")


def write_training(folder, languages, pairs):
    def frame(lines):
        about = ["<url>http://example.org/?a&b</url>", "  <talkid>7</talkid>"]
        about += ["<description>Two lines", "about the talk.</description>"]
        return ['<doc docid="7">', *about, *lines, '<reviewer href="">A</reviewer>', "</doc>"]

    write_parallel(folder / f"train.tags.{'-'.join(languages)}", languages, pairs, frame)


def write_set(folder, name, languages, pairs):
    def frame(lines):
        head = ['<?xml version="1.0" encoding="UTF-8"?>', "<mteval>", '<refset setid="x">']
        talk = ['<doc docid="7" genre="lectures">', "<title>Q & A</title>"]
        segments = [f'<seg id="{n}"> {line} </seg>' for n, line in enumerate(lines, 1)]
        return [*head, *talk, *segments, "</doc>", "</refset>", "</mteval>"]

    prefix = folder / f"IWSLT14.TED.{name}.{'-'.join(languages)}"
    write_parallel(prefix, languages, pairs, frame, ending=".xml")
