"""The stand-in's command line: `hermes.py TRAITS [-p PROFILE] COMMAND…`.

`gateway`, `chat` and `acp` are its own. Every other command is real Hermes's. What
`gateway ensure` and `attach` print is from hermes_agent/hermes_cli/gateway_runtime_cli.py.
"""

import argparse
import json
import os
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import control

UPDATE_CHECK_SECONDS = 60


def choose_profile(args: list[str]) -> Path:
    """Takes `-p NAME` off the arguments, and returns the profile's folder."""
    home = Path(os.environ.get("HERMES_HOME") or Path.home() / ".hermes")
    root = home.parent.parent if home.parent.name == "profiles" else home
    sticky = root / "active_profile"
    if args[:1] == ["-p"]:
        name = args[1]
        del args[:2]
    elif root != home or not sticky.exists():
        return home
    else:
        name = sticky.read_text().strip() or "default"
    home = root if name == "default" else root / "profiles" / name
    if name != "default" and not home.is_dir():
        sys.exit(f"Error: Profile '{name}' does not exist.")
    return home


def parser(traits: list[str]) -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="hermes")
    commands = top.add_subparsers(dest="command")
    commands.add_parser("acp")
    chat = commands.add_parser("chat")
    chat.add_argument("-q", "--query")
    chat.add_argument("--query-file")
    chat.add_argument("--resume")
    chat.add_argument("--format", choices=["text", "stream-json"])
    verbs = commands.add_parser("gateway").add_subparsers(dest="verb", required=True)
    verbs.add_parser("run")
    verbs.add_parser("stop").add_argument("--yes", action="store_true")
    for name in ("ensure", "attach") if "attach" in traits else ("ensure",):
        verb = verbs.add_parser(name)
        verb.add_argument("--json", action="store_true")
        verb.add_argument("--timeout", type=float, default=60)
        if name == "attach":
            verb.add_argument("--start", action="store_true")
    return top


def report_endpoint(home: Path, program: list[str], options: argparse.Namespace) -> int:
    may_start = options.verb == "ensure" or options.start
    endpoint = control.ensure(home, program, options.timeout) if may_start else control.find(home)
    if endpoint is None:
        refusal = {"state": "absent", "reason_code": "runtime_exited", "endpoint": None}
        print(json.dumps({**refusal, "detail": "see gateway.log", "message": "gateway absent"}))
        return 5
    answer = {"state": "ready", "reason_code": None, "endpoint": endpoint, "client_code_sha": "new"}
    if options.verb == "attach":
        answer |= control.dial(home, endpoint)
    print(json.dumps(answer))
    return 0


def print_version(traits: list[str]) -> int:
    """hermes_cli/_startup_fast.py. The check for updates comes last, and nothing is flushed."""
    print(f"Hermes Agent v{'0.23.1' if 'attach' in traits else '0.22.6+414.gad2b705'} (stand-in)")
    print(f"Install directory: {Path(find_spec('hermes_cli').origin).parents[1]}")
    time.sleep(UPDATE_CHECK_SECONDS if "update-check" in traits else 0)
    return 0


def main() -> int:
    traits, args = sys.argv[1].split(","), sys.argv[2:]
    if args[-1:] == ["--version"]:
        return print_version(traits)
    # How this was started, which is how it starts its gateway.
    program = sys.orig_argv[: len(sys.orig_argv) - len(args)]
    home = choose_profile(args).absolute()
    if "--help" not in args:
        home.mkdir(parents=True, exist_ok=True)
        with (home / "commands.log").open("a") as log:
            print(*args[:2], file=log)
    if args[:1] not in (["gateway"], ["chat"], ["acp"]):
        del sys.argv[1]
        from hermes_cli.main import main as real

        return real() or 0

    os.environ["HERMES_HOME"] = str(home)
    if args[0] != "gateway":
        options, _ = parser(traits).parse_known_args(args)
        import clients

        return clients.run(home, program, options)
    options = parser(traits).parse_args(args)
    if options.verb == "stop":
        return control.stop(home)
    if options.verb == "run":
        import server

        return server.run(home, traits)
    return report_endpoint(home, program, options)


sys.exit(main())
