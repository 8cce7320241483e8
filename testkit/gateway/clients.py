"""`chat` and `acp` as they are beside a gateway: they start it, and hand it the turn."""

import argparse
import json
import os
import sys
import uuid
from pathlib import Path
from typing import Any

import control
from websockets.sync.client import ClientConnection, connect


def call(socket: ClientConnection, method: str, **params: object) -> Any:
    socket.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    return next(frame for frame in map(json.loads, socket) if "id" in frame)["result"]


def say(socket: ClientConnection, session: str, text: str) -> str:
    params = {"session_id": session, "text": text, "submission_id": uuid.uuid4().hex}
    socket.send(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": "prompt.submit", "params": params})
    )
    events = (frame.get("params", {}) for frame in map(json.loads, socket))
    end = next(event for event in events if event.get("type") == "message.complete")
    return (
        end["payload"]["text"]
        or call(
            socket,
            "prompt.receipt",
            session_id=session,
            admission_id=end["admission_id"],
            include_result=True,
        )["result"]["final_response"]
    )


def serve_acp(socket: ClientConnection, session: str) -> None:
    from hermes_cli.plugins import discover_plugins

    # The plugins load here too, although no tool will run in this process.
    discover_plugins()
    for request in map(json.loads, sys.stdin):
        if request["method"] == "session/prompt":
            content = {
                "type": "text",
                "text": say(socket, session, request["params"]["prompt"][0]["text"]),
            }
            update = {"sessionUpdate": "agent_message_chunk", "content": content}
            params = {"sessionId": session, "update": update}
            print(json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": params}))
        result = {"protocolVersion": 1, "sessionId": session, "stopReason": "end_turn", "usage": {}}
        print(json.dumps({"jsonrpc": "2.0", "id": request.get("id"), "result": result}), flush=True)


def run(home: Path, program: list[str], options: argparse.Namespace) -> int:
    way_in = control.dial(home, control.ensure(home, program, 60))
    with connect(way_in["url"], subprotocols=way_in["protocols"], proxy=None) as socket:
        if session := vars(options).get("resume"):
            call(socket, "session.resume", session_id=session)
        else:
            session = call(socket, "session.create", source="cli", cwd=os.getcwd())["session_id"]
        if options.command == "acp":
            serve_acp(socket, session)
        else:
            print(f"Session: {session}", file=sys.stderr)
            print(say(socket, session, sys.stdin.read() if options.query_file else options.query))
            print(f"session_id: {session}", file=sys.stderr)
    return 0
