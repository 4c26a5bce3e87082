"""A subcommand's flags, from the command line and from YAML configs, with no value lost."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from onmt_lmm.errors import InputError
from onmt_lmm.text.files import raw_lines

# Options of onmt_train that hold text, even where YAML sees a number or a truth value.
_TEXT_OPTION = re.compile(r".*(_lang|prefix|suffix)")
_OCTAL_OR_TIME = re.compile(r"[-+]?0\d+|.*:.*")


class _Accumulate(argparse.Action):
    """Repeating a flag adds to its list or mapping. Two different single values are an error."""

    given = False

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        before = getattr(namespace, self.dest)
        if self.given and isinstance(values, list):
            values = before + values
        elif self.given:
            try:
                values = _merged(before, values)
            except InputError as error:
                raise argparse.ArgumentError(self, str(error)) from error
        self.given = True
        setattr(namespace, self.dest, values)


def _merged(first: Any, second: Any) -> Any:
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: _merged(first.get(key, new), new) for key, new in second.items()}
    if first != second:
        raise InputError(f"given twice, as {first} and as {second}")
    return first


class CommandParser(argparse.ArgumentParser):
    """Parses one command line. Its flags override those in the files that `-config` names."""

    def __init__(self, prog: str, description: str) -> None:
        super().__init__(prog=prog, description=description)
        self.register("action", None, _Accumulate)
        self.add_argument(
            "-config", "--config", action="append", default=[], help="options as YAML"
        )

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        typed = self._typed(arguments)
        configs = [] if "help" in typed else typed.get("config", [])
        stored = [flag for path in configs for flag in self._stored(path, typed)]
        return self.parse_args([*stored, *arguments])

    def _typed(self, arguments: Sequence[str]) -> dict[str, list[str]]:
        """The flags on the command line, with their values unchecked."""
        lenient = argparse.ArgumentParser(self.prog, usage=argparse.SUPPRESS, add_help=False)
        for action in self._get_optional_actions():
            settings: Any = {"action": "append"} if action.dest == "config" else {"nargs": "*"}
            lenient.add_argument(*action.option_strings, default=argparse.SUPPRESS, **settings)
        return vars(lenient.parse_known_args(arguments)[0])

    def _stored(self, path: str, typed: dict[str, list[str]]) -> Iterator[str]:
        """A config as flags. Values stay as written, so `no` is Norwegian and 010 is 10."""
        try:
            root = yaml.compose("\n".join(raw_lines(path)), yaml.SafeLoader)
        except yaml.YAMLError as error:
            cause = str(error).replace('"<unicode string>"', path)
            raise InputError(f"{path} is not YAML: {cause}") from error
        if root and not isinstance(root, yaml.MappingNode):
            raise InputError(f"{path} does not hold lines of the form name: value")
        for key, node in root.value if root else ():
            flag, place = f"--{key.value}".replace("----", "--"), key.start_mark.line + 1
            action = self._option_string_actions.get(flag)
            if action is None or action.dest in ("config", "help"):
                raise InputError(f"{path}, line {place}: {key.value} is not an option of a config")
            if action.dest in typed or node.tag.endswith(":null"):
                continue
            if action.nargs == 0:
                switch = {**yaml.SafeLoader.bool_values, "1": True, "0": False}
                if (on := switch.get(str(node.value).lower())) is None:
                    raise InputError(f"{path}, line {place}: {key.value} takes true or false")
                yield from [flag] * on
            elif isinstance(node, yaml.SequenceNode):
                yield from [f"{flag}={_text(item)}" for item in node.value] or [flag]
            else:
                yield f"{flag}={_text(node)}"


def _text(node: yaml.Node) -> str:
    return node.value if isinstance(node, yaml.ScalarNode) else yaml.serialize(node)


def plain_data(node: yaml.Node, name: str = "") -> Any:
    """YAML as JSON's types. Keys, dates, 010 and the values of textual options stay text."""
    if isinstance(node, yaml.SequenceNode):
        return [plain_data(item, name) for item in node.value]
    if isinstance(node, yaml.MappingNode):
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, value in node.value:
            content = plain_data(value, key.value)
            if key.tag.endswith(":merge"):
                for base in content if isinstance(content, list) else [content]:
                    inherited = base | inherited
            else:
                own = _merged(own, {key.value: content})
        return inherited | own
    typed = node.tag.endswith((":bool", ":int", ":float", ":null"))
    if not typed or _TEXT_OPTION.fullmatch(name) or _OCTAL_OR_TIME.fullmatch(node.value):
        return node.value
    return yaml.safe_load(node.value)
