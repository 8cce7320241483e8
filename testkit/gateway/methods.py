"""The gateway's JSON-RPC methods. A method's keywords are the only parameters that it accepts.

The keys are those of `canonical.py` and `canonical_sessions.py` in
hermes_agent/tui_gateway/contracts/, from which Hermes generates its contract. The rules are those
of G/session_controls.py unless another file is named. `G/` stands for `hermes_agent/gateway/`.
"""

import asyncio
import base64
import hashlib
import inspect
import json
import re
import secrets
from collections.abc import Callable
from typing import Any

import mutations
import policy
from hermes_cli.config import load_config
from policy import Refusal, require
from sessions import Gateway, Session
from turns import Turn

Json = dict[str, Any]

IMAGES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def check_keys(function: Callable[..., Any], *arguments: object, **keys: object) -> None:
    try:
        inspect.signature(function).bind(*arguments, **keys)
    except TypeError as error:
        raise Refusal("invalid_params", detail=str(error)) from None


class Connection:
    def __init__(
        self, gateway: Gateway, send: Callable[[Json], None], drop: Callable[[], None]
    ) -> None:
        self.gateway, self.send, self.drop = gateway, send, drop

    async def dispatch(self, request: Json) -> Json:
        name, params = request["method"], request.get("params") or {}
        with (self.gateway.home / "methods.log").open("a") as log:
            print(name, params.get("operation", ""), file=log)
        try:
            if served := self.gateway.plugins.methods.get(name):
                result = await self.call_plugin(served, params)
            elif "." in name and (method := getattr(self, name.replace(".", "_"), None)):
                check_keys(method, **params)
                result = await method(**params)
            else:
                return {"id": request["id"], "error": {"code": -32601, "message": "unknown method"}}
        except Refusal as refusal:
            error = {"code": 4001, "message": refusal.data["reason"], "data": refusal.data}
            return {"id": request["id"], "error": error}
        return {"id": request["id"], "result": result}

    def close(self) -> None:
        for session in list(self.gateway.sessions.values()):
            session.detach(self)

    async def call_plugin(self, served: Callable[..., Any], params: Json) -> Any:
        """G/session_plugin_rpc.py"""
        session = params.get("session_id")
        if session:
            self.gateway.session(session)
        try:
            result = await asyncio.to_thread(served, params, session_id=session)
            return json.loads(json.dumps(result))
        except Exception as error:
            raise Refusal("plugin_rpc_failed", detail=repr(error)) from None

    def attached(self, session_id: str) -> Session:
        session = self.gateway.session(session_id)
        if self not in session.viewers:
            raise Refusal("permission_denied")
        return session

    def running(self, session_id: str, generation: int) -> Turn:
        session = self.attached(session_id)
        if session.turn is None or generation != session.generation:
            raise Refusal("stale_generation")
        return session.turn

    async def runtime_describe(self) -> Json:
        capabilities = ["durable-admission-v1", "event-replay-v1", "acp-session-mcp-v1"]
        if "plugin-rpc" in self.gateway.traits:
            capabilities.append("plugin-rpc-v1")
        return {
            "instance_id": self.gateway.instance_id,
            "capabilities": capabilities,
            "session_create": {
                "sources": policy.SOURCES,
                "parameters": policy.CREATE_FIELDS.split(),
            },
        }

    async def session_create(self, **request: Any) -> Json:
        def create() -> Session:
            frozen = policy.build(request, load_config())
            servers = request.get("editor", {}).get("mcp_servers", [])
            return self.gateway.add(request.get("request_id", secrets.token_hex()), frozen, servers)

        return await self.session_resume((await asyncio.to_thread(create)).id)

    async def session_resume(self, session_id: str, omit_messages: bool = False) -> Json:
        session = self.gateway.session(session_id)
        return {**session.attach(self), "messages": [] if omit_messages else session.history()}

    async def session_detach(
        self, session_id: str, subscription_id: str, end_reason: str | None = None
    ) -> Json:
        is_label = end_reason is None or re.fullmatch(r"[a-z][a-z_]{0,31}", end_reason)
        require(is_label, "end_reason", "not a short label")
        session = self.gateway.sessions.get(session_id)
        if session is None or session.viewers.get(self) != subscription_id:
            return {"detached": False}
        session.detach(self, end_reason)
        return {"detached": True}

    async def session_events_since(
        self, session_id: str, last_sequence: int = 0, replay_epoch: str | None = None
    ) -> Json:
        return self.gateway.session(session_id).events_since(replay_epoch, last_sequence)

    async def session_stats(self, session_id: str) -> Json:
        return self.gateway.session(session_id).stats()

    async def session_mutate(
        self,
        session_id: str,
        request_id: str,
        expected_revision: int,
        operation: str,
        payload: Json,
        expected_generation: int | None = None,
    ) -> Json:
        """G/session_mutations.py. An answer with a `status` has changed nothing."""
        session = self.gateway.session(session_id)
        require(operation in mutations.OPERATIONS, "operation", "unknown")
        check_keys(mutations.OPERATIONS[operation], session, **payload)
        if expected_revision != session.revision:
            raise Refusal("revision_conflict")
        needs_rest = operation not in mutations.WHILE_BUSY
        if needs_rest and expected_generation != session.generation:
            raise Refusal("stale_generation")
        if needs_rest and any(turn["status"] != "terminal" for turn in session.receipts.values()):
            raise Refusal("session_busy")
        result = await asyncio.to_thread(mutations.OPERATIONS[operation], session, **payload)
        if "status" not in result:
            # The next turn builds another agent, whose usage starts from zero.
            session.agent = None if needs_rest else session.agent
            result["revision"] = session.revision = session.revision + 1
            session.save()
        return {"session_id": session_id, "operation": operation, **result}

    async def session_steer(self, session_id: str, execution_generation: int, text: str) -> Json:
        """G/session_busy_controls.py"""
        self.running(session_id, execution_generation)
        agent = self.attached(session_id).agent
        return {"status": "queued" if agent and agent.steer(text) else "rejected"}

    async def config_set(self, session_id: str, key: str, value: str) -> Json:
        """G/session_busy_controls.py"""
        require(key == "show_reasoning", "key", "not played here")
        self.attached(session_id).shows_reasoning = value == "1"
        return {"key": key, "value": value, "scope": "session"}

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
