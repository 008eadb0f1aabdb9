"""The command line. Flags come from the option classes; a command's code is imported only when it runs."""

import argparse
import dataclasses
import importlib
import os
import re
import sys
from typing import Any, NoReturn

from actpred import __version__
from actpred.errors import ActpredError, first_line, not_installed
from actpred.utils.console import program, say
from actpred.utils.fields import Options, Size, convert, flag, kind_of

METAVARS = {int: "N", float: "X", Size: "SIZE"}
COMMANDS = {  # each is a module in this folder, with its flags in OPTIONS and a function `run`
    "demo": "record, train, export and drive a simulated robot",
    "import": "convert a tub, a LeRobot data set or a CSV log",
    "inspect": "say whether episodes are worth training on, or describe a model",
    "edit": "leave out or restore episodes and steps, trim idle ends, name columns",
    "pretrain": "learn motion from bot4cj .mt scripts",
    "train": "train a policy on recorded episodes",
    "eval": "say whether a model will work, on episodes or in a simulator",
    "export": "write ONNX, int8 ONNX or a Hailo NPU bundle",
    "predict": "print one action; the word predict may be left out",
    "bench": "measure a model's latency on this computer",
    "robot": "write a robot file, or check one against the hardware",
    "drive": "drive from a browser, and record demonstrations and corrections",
    "run": "let a model control a robot, or print its actions",
    "test": "run the test suite of a checkout; further arguments go to pytest",
}


def _module(command: str) -> Any:
    return importlib.import_module(f"actpred.cli.{command}")


class Parser(argparse.ArgumentParser):
    """Reports a mistake as one line, like every other."""

    def error(self, message: str) -> NoReturn:
        """Raise, where argparse would print its usage and exit."""
        raise ActpredError(f"{message}; see {self.prog} --help")


def _suggestion(word: str, known: list[str]) -> str:
    import difflib

    return "".join(f" (did you mean {match}?)" for match in difflib.get_close_matches(word, known, 1))


def _help(name: str, groups: dict[str, type[Options]]) -> str:
    """The field's help, then its default, and each policy's own where that differs."""
    fields = {heading: kind.fields()[name] for heading, kind in groups.items() if name in kind.fields()}
    first = next(iter(fields.values()))
    own = [f"{heading.split()[-1]}: {f.default}" for heading, f in fields.items() if f.default != first.default]
    if first.metadata.get("from_data"):
        return f"{first.metadata['help']} [chosen from the data]"
    quiet = any(first.default is value for value in (None, False, dataclasses.MISSING))
    return first.metadata["help"] + ("" if quiet else f" [{'; '.join([str(first.default), *own])}]")


def parser_for(command: str) -> Parser:
    """A command's parser, built from its option classes."""
    summary, groups = COMMANDS[command], _module(command).OPTIONS
    parser = Parser(f"{program()} {command}", "%(prog)s [options]", summary, allow_abbrev=False)
    sections: dict[str, Any] = {}
    for name, field in {n: f for kind in groups.values() for n, f in kind.fields().items()}.items():
        owners = [heading for heading, kind in groups.items() if name in kind.fields()]
        heading = "model" if len(owners) > 2 else " or ".join(owners)
        if heading not in sections:
            sections[heading] = parser if heading == "options" else parser.add_argument_group(heading)
        kind, how = kind_of(field), dict[str, Any](help=_help(name, groups), default=argparse.SUPPRESS)
        if field.metadata.get("positional"):
            sections[heading].add_argument(name, help=how["help"])
            parser.usage = str(parser.usage).replace("[options]", f"{name} [options]")
            continue
        if kind is bool:
            how["action"] = (
                argparse.BooleanOptionalAction if field.default or field.metadata.get("negatable") else "store_true"
            )
        else:
            how["metavar"] = "|".join(map(str, field.metadata.get("choices", ()))) or METAVARS.get(kind)
            how |= {"nargs": "+" if kind is list else None, "required": field.default is dataclasses.MISSING}
        sections[heading].add_argument(flag(name), **how)
    return parser


def parse(command: str, words: list[str]) -> dict[str, Any]:
    """Only the flags that were given, each checked alone so that a slip is refused before torch loads."""
    joined: list[str] = []
    for word in words:  # argparse would take "-0.5,1:..." for a flag
        if joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.match(r"-([\d.]|inf|nan)", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    parser = parser_for(command)
    fields = {n: f for kind in _module(command).OPTIONS.values() for n, f in kind.fields().items()}
    flags = [flag(name) for name in fields]
    for word in (word.partition("=")[0] for word in joined if word.startswith("--") and " " not in word):
        if word.replace("--no-", "--") not in [*flags, "--help", "--"]:
            parser.error(f"{command} has no flag {word}{_suggestion(word, flags)}")
    return {name: convert(fields[name], value) for name, value in vars(parser.parse_args(joined)).items()}


def dispatch(words: list[str]) -> int:
    """Run the command that the words name, and return its exit status."""
    if not words or words[0] in ("-h", "--help", "help"):
        print(f"usage: {program()} COMMAND [options]\n\nFrom recorded demonstrations to a policy on a robot.\n")
        print(*(f"  {name:9} {summary}" for name, summary in COMMANDS.items()), sep="\n")
        print(f"\nStart with: {program()} demo\nCOMMAND --help lists a command's options.")
        return 0
    if words == ["--version"]:
        print(__version__)
        return 0
    command, *rest = ["predict", *words] if words[0].startswith("-") else words
    if command not in COMMANDS:
        raise ActpredError(f"there is no command {command!r}{_suggestion(command, [*COMMANDS])}; see --help")
    if command == "test":
        return _module(command).run_tests(rest)
    _module(command).run(parse(command, rest))
    return 0


def main(words: list[str] | None = None) -> int:
    """The entry point. It turns each error that a user can fix into one line and status 2."""
    try:
        status = dispatch(sys.argv[1:] if words is None else words)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        say("Interrupted.")
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again at exit
        return 141
    except ModuleNotFoundError as error:
        say(f"error: {not_installed(error)}")
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {first_line(error)}")
    except ActpredError as error:
        say(f"error: {error}")
    return 2
