"""The gateway's JSON-RPC methods. A method's keywords are the only parameters that it accepts."""

import asyncio
import base64
import hashlib
import inspect
import json
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sessions import Gateway, Refusal, Session
from turns import Turn

Json = dict[str, Any]

SOURCES = ["acp", "cli", "gui", "oneshot", "tool", "tui"]
CREATE = """request_id source cwd model provider reasoning max_turns skills yolo toolsets editor
    client_env"""
IMAGES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


class Connection:
    def __init__(self, gateway: Gateway, send: Callable[[Json], None]) -> None:
        self.gateway = gateway
        self.send = send

    async def dispatch(self, request: Json) -> Json:
        name, params = request["method"], request.get("params") or {}
        with (self.gateway.home / "methods.log").open("a") as log:
            print(json.dumps([name, params])[:10_000], file=log)
        try:
            if served := self.gateway.plugin_methods.get(name):
                result = await self.call_plugin(served, params)
            elif "." in name and (method := getattr(self, name.replace(".", "_"), None)):
                try:
                    inspect.signature(method).bind(**params)
                except TypeError as error:
                    raise Refusal("invalid_params", detail=str(error)) from None
                result = await method(**params)
            else:
                return {"id": request["id"], "error": {"code": -32601, "message": "unknown method"}}
        except Refusal as refusal:
            error = {"code": 4001, "message": refusal.data["reason"], "data": refusal.data}
            return {"id": request["id"], "error": error}
        return {"id": request["id"], "result": result}

    def close(self) -> None:
        for session in self.gateway.sessions.values():
            session.viewers.discard(self.send)

    async def call_plugin(self, served: Callable[..., Any], params: Json) -> Any:
        session = params.get("session_id")
        if session:
            self.gateway.session(session)
        try:
            return await asyncio.to_thread(served, params, session_id=session)
        except Exception as error:
            raise Refusal("plugin_rpc_failed", detail=repr(error)) from None

    def attached(self, session_id: str) -> Session:
        session = self.gateway.session(session_id)
        if self.send not in session.viewers:
            raise Refusal("permission_denied")
        return session

    def running(self, session_id: str, generation: int) -> Turn:
        session = self.attached(session_id)
        if session.turn is None or generation != session.generation:
            raise Refusal("stale_generation")
        return session.turn

    async def runtime_describe(self) -> Json:
        capabilities = ["durable-admission-v1", "acp-editor-policy-v1", "acp-session-mcp-v1"]
        if "plugin-rpc" in self.gateway.traits:
            capabilities.append("plugin-rpc-v1")
        create = {"sources": SOURCES, "parameters": CREATE.split()}
        return {"capabilities": capabilities, "session_create": create}

    async def session_create(self, **request: Any) -> Json:
        request.setdefault("source", "cli")
        cwd = Path(request.setdefault("cwd", str(Path.cwd())))
        problems = [
            *(set(request) - set(CREATE.split())),
            request["source"] not in SOURCES and "source",
            not (cwd.is_absolute() and cwd.is_dir()) and "cwd",
            "editor" in request and request["source"] != "acp" and "editor",
            len(json.dumps(request.get("client_env"), ensure_ascii=False)) > 256 << 10
            and "client_env",
        ]
        if field := next(filter(None, problems), None):
            raise Refusal("invalid_params", field=field)
        request_id = request.pop("request_id", None) or secrets.token_hex()
        session_id = "local-" + hashlib.sha256(request_id.encode()).hexdigest()
        if session_id not in self.gateway.sessions:
            await asyncio.to_thread(self.gateway.create, session_id, request)
        return await self.session_resume(session_id)

    async def session_resume(
        self, session_id: str, editor: Json | None = None, omit_messages: bool = False
    ) -> Json:
        session = self.gateway.session(session_id)
        if editor and editor["mcp_servers"] not in ([], session.servers):
            raise Refusal("acp_mcp_policy_conflict")
        session.viewers.add(self.send)
        return {**session.snapshot(), "messages": [] if omit_messages else session.history()}

    async def session_detach(
        self, session_id: str, subscription_id: str, end_reason: str = ""
    ) -> Json:
        self.attached(session_id).viewers.remove(self.send)
        return {"detached": True}

    async def session_stats(self, session_id: str) -> Json:
        return self.gateway.session(session_id).stats()

    async def session_mutate(
        self,
        session_id: str,
        request_id: str,
        expected_revision: int,
        expected_generation: int,
        operation: str,
        payload: Json,
    ) -> Json:
        session = self.attached(session_id)
        if session.turn:
            raise Refusal("session_busy")
        if (expected_revision, expected_generation) != (session.revision, session.generation):
            raise Refusal("revision_conflict")
        await asyncio.to_thread(session.mutate, operation, payload)
        return {"revision": session.revision}

    async def session_steer(self, session_id: str, execution_generation: int, text: str) -> Json:
        self.running(session_id, execution_generation)
        agent = self.attached(session_id).agent
        return {"status": "queued" if agent and agent.steer(text) else "rejected"}

    async def session_interrupt(self, session_id: str, execution_generation: int) -> Json:
        self.running(session_id, execution_generation).cancel()
        return {}

    async def config_set(self, session_id: str, key: str, value: str) -> Json:
        if key != "show_reasoning":
            raise Refusal("invalid_params", field="key")
        self.attached(session_id).shows_reasoning = value == "1"
        return {}

    async def image_attach_bytes(self, session_id: str, content_base64: str, filename: str) -> Json:
        self.attached(session_id)
        content = base64.b64decode(content_base64)
        kind = next((kind for magic, kind in IMAGES.items() if content.startswith(magic)), None)
        if kind is None:
            raise Refusal("invalid_params", field="content_base64", detail="not an image")
        path = self.gateway.folder / f"{secrets.token_hex(8)}.{kind}"
        path.write_bytes(content)
        return {"path": str(path), "mime": f"image/{kind}"}

    async def prompt_submit(
        self,
        session_id: str,
        text: str,
        submission_id: str,
        attachments: list[Json] | None = None,
        finite: bool = False,
    ) -> Json:
        session = self.attached(session_id)
        admission_id = hashlib.sha256(submission_id.encode()).hexdigest()[:32]
        if admission_id not in session.receipts:
            session.admit(Turn(session, admission_id, text, attachments or [], finite))
        return session.receipt(admission_id)

    async def prompt_receipt(
        self, session_id: str, admission_id: str, include_result: bool = False
    ) -> Json:
        return self.gateway.session(session_id).receipt(admission_id, include_result)

    async def prompt_cancel(self, session_id: str, admission_id: str) -> Json:
        session = self.gateway.session(session_id)
        session.cancel(admission_id)
        return session.receipt(admission_id)

    async def prompt_resolve_unknown(
        self, session_id: str, admission_id: str, execution_generation: int
    ) -> Json:
        session = self.attached(session_id)
        receipt = session.receipt(admission_id)
        if (receipt["status"], receipt["execution_generation"]) != (
            "unknown",
            execution_generation,
        ):
            raise Refusal("stale_generation")
        session.settle(admission_id, "interrupted", {})
        return session.receipt(admission_id)

    async def approval_respond(
        self, session_id: str, execution_generation: int, prompt_id: str, choice: str
    ) -> Json:
        if choice not in ("once", "deny"):
            raise Refusal("invalid_params", field="choice")
        return self.running(session_id, execution_generation).respond(prompt_id, choice)

    async def clarify_respond(
        self, session_id: str, execution_generation: int, prompt_id: str, answer: str
    ) -> Json:
        return self.running(session_id, execution_generation).respond(prompt_id, answer)
