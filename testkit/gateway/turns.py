"""One turn of real Hermes's agent, told as the gateway's events. It runs in a thread of its own.

The events are those of G/run_turn_progress.py and G/session_pending_controls.py. `G/` stands for
`hermes_agent/gateway/` in Hermes's repository.
"""

import base64
import json
import queue
import secrets
import traceback
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from acp_adapter import edit_approval
from agent.context_references import preprocess_context_references
from control import has_fault
from gateway.session_context import get_session_env, set_session_vars
from sessions import Session
from tools import approval
from tools.file_tools import _resolve_path_for_task
from tools.terminal_tool import register_task_env_overrides

try:
    from tools.approval_context import set_current_session_key
except ImportError:
    from tools.approval import set_current_session_key

Json = dict[str, Any]

PROMPT_SECONDS = 300
RESULT_LIMIT = 64 << 10


def propose_edit(tool: str, args: Json, build: Any = edit_approval.build_edit_proposal) -> Any:
    """hermes_agent/acp_adapter/edit_approval.py. A path starts from the session's folder."""
    if tool in ("patch", "write_file") and args.get("path"):
        path = _resolve_path_for_task(args["path"], get_session_env("HERMES_SESSION_ID"))
        args = {**args, "path": str(path)}
    return build(tool, args)


edit_approval.build_edit_proposal = propose_edit


class Turn:
    def __init__(
        self, session: Session, admission_id: str, text: str, images: list[Json], finite: bool
    ) -> None:
        self.session, self.id = session, admission_id
        self.text, self.images, self.is_finite = text, images, finite
        self.prompts: dict[str, tuple[Json, queue.Queue[str]]] = {}
        self.is_cancelled = self.has_streamed = False
        self.calls_told = 0

    def cancel(self) -> None:
        self.is_cancelled = True
        if self.session.agent:
            self.session.agent.interrupt()
        for prompt_id in list(self.prompts):
            self.respond(prompt_id, "deny")

    def respond(self, prompt_id: str, answer: str) -> Json:
        if waiting := self.prompts.pop(prompt_id, None):
            waiting[1].put(answer)
        return {"status": "resolved" if waiting else "already_resolved"}

    def open_prompts(self) -> list[Json]:
        return [prompt for prompt, _ in self.prompts.values()]

    def publish(self, kind: str, **payload: Any) -> None:
        self.session.gateway.loop.call_soon_threadsafe(self.session.publish, kind, payload, self.id)

    def ask(self, kind: str, **payload: Any) -> str:
        prompt_id, answers = secrets.token_hex(8), queue.Queue()
        payload |= {"prompt_id": prompt_id, "execution_generation": self.session.generation}
        self.prompts[prompt_id] = ({**payload, "kind": kind}, answers)
        self.publish(f"{kind}.request", **payload)
        try:
            return answers.get(timeout=PROMPT_SECONDS)
        except queue.Empty:
            return "deny"

    def approve(self, command: str, **more: Any) -> str:
        return self.ask("approval", command=command, choices=["once", "deny"], **more)

    def on_dangerous_command(self, request: Json) -> None:
        """G/session_finite.py. A finite turn leaves it to `approvals.single_query_mode`."""
        # tools/file_tools_write_guards.py of 0.22 passes that gate by, as an editor's edit does.
        asks = not self.is_finite or request.get("pattern_key") == "protected_instruction_file"
        choice = self.approve(request["command"]) if asks else "deny"
        approval.resolve_gateway_approval(self.session.id, choice)

    def on_edit(self, edit: Any) -> bool:
        """G/session_local_editor.py. It asks in a finite turn too."""
        described = {**asdict(edit), "paths": edit.path.split(", ")}
        return self.approve(f"Edit {edit.path}", edit=described) == "once"

    def on_clarify(self, *question: Any, **_: Any) -> str:
        """G/session_finite.py"""
        return "No user is available." if self.is_finite else self.ask("clarify", question=question)

    def on_tool(self, kind: str, call_id: str, name: str, args: Json, result: Any = None) -> None:
        self.tell_usage()
        call = {
            "tool_call_id": call_id,
            "tool_id": call_id,
            "tool_name": name,
            "name": name,
            "args": args,
        }
        if result is not None:
            text = result if isinstance(result, str) else json.dumps(result)
            call |= {"result": text[:RESULT_LIMIT], "is_error": text.startswith('{"error"')}
        self.publish(kind, **call)

    def on_text(self, text: str | None) -> None:
        gateway = self.session.gateway
        for fault in ("replay-gap", "lost-socket"):
            if not self.has_streamed and has_fault(gateway.home, fault):
                gateway.loop.call_soon_threadsafe(self.session.lose_viewers, fault)
        self.has_streamed = True
        self.publish("message.delta", text=text)

    def on_reasoning(self, text: str) -> None:
        if self.session.shows_reasoning:
            self.publish("reasoning.delta", text=text)

    def tell_usage(self) -> Json:
        stats = self.session.stats()
        names = ("input", "output", "reasoning", "prompt", "total")
        usage = {name: stats[f"{name}_tokens"] for name in names} | {"calls": stats["api_calls"]}
        if usage["calls"] != self.calls_told:
            self.calls_told = usage["calls"]
            self.publish("session.usage", usage=usage, **stats)
        return usage

    def message(self, cwd: str) -> Any:
        text = preprocess_context_references(self.text, cwd=cwd, context_length=200_000).message
        parts: list[Json] = [{"type": "text", "text": text}]
        for image in self.images:
            data = base64.b64encode(Path(image["path"]).read_bytes()).decode()
            parts.append(
                {"type": "image_url", "image_url": {"url": f"data:{image['mime']};base64,{data}"}}
            )
        return parts if self.images else text

    def converse(self) -> Json:
        session, policy, cwd = self.session, self.session.policy, self.session.policy.cwd
        if self.text.lstrip().startswith("/"):
            return {"final_response": f"Ran the command {self.text.split()[0]}.", "completed": True}
        if has_fault(session.gateway.home, "notice"):
            # G/session_ingress.py. A notice in place of a turn is a failure only if that is finite.
            notice = "Hermes is paused."
            failure = {"final_response": "", "failed": True, "completed": False, "error": notice}
            return failure if self.is_finite else {"final_response": notice}
        if (policy.config.get("gateway") or {}).get("managed_workers") is True:
            # G/session_managed_worker.py: `managed_policy`.
            raise RuntimeError("unsupported_managed_policy")
        if session.servers.connect() != session.connected:
            # G/session_local_mcp.py: `_borrowed`.
            raise RuntimeError("acp_mcp_discovery_failed")
        # hermes_agent/tools/delegate_tool_dispatch.py: only a finite turn waits for a sub-agent.
        set_session_vars(
            session_key=session.id,
            session_id=session.agent_id,
            cwd=cwd,
            async_delivery=not self.is_finite,
        )
        # With a type of its own, a session has a shell of its own.
        register_task_env_overrides(session.agent_id, {"cwd": cwd, "env_type": "local"})
        set_current_session_key(session.id)
        approval.register_gateway_notify(session.id, self.on_dangerous_command)
        if policy.request.get("yolo"):
            approval.enable_session_yolo(session.id)
        if policy.is_editor:
            edit_approval.set_edit_approval_requester(self.on_edit)

        agent = session.agent = session.agent or session.build_agent()
        agent.stream_delta_callback = self.on_text
        agent.thinking_callback = lambda text: self.publish("thinking.delta", text=text)
        agent.interim_assistant_callback = lambda text, already_streamed=False: self.publish(
            "message.interim", text=text, already_streamed=already_streamed
        )
        agent.reasoning_callback = self.on_reasoning
        agent.clarify_callback = self.on_clarify
        agent.tool_start_callback = partial(self.on_tool, "tool.start")
        agent.tool_complete_callback = partial(self.on_tool, "tool.complete")
        self.calls_told = agent.session_api_calls
        agent.clear_interrupt()
        agent.tool_delay = 0
        if self.is_cancelled:
            return {}
        history = session.history()
        result = agent.run_conversation(self.message(cwd), None, history, session.agent_id)
        # Compression may have moved the conversation to another id.
        session.agent_id = agent.session_id
        return result

    def run(self) -> None:
        try:
            raw = self.converse()
        except Exception as error:
            traceback.print_exc()
            raw = {"failed": True, "error": str(error), "failure_reason": "loop_error"}
        result = {
            key: raw.get(key)
            for key in ("final_response", "completed", "failed", "error", "pending_steer")
        }
        completion = {"usage": self.tell_usage()}
        if self.is_cancelled:
            outcome = "interrupted"
        elif raw.get("failed") or raw.get("partial"):
            outcome = "failed"
            reason = raw.get("failure_reason") or (
                "invalid_response" if raw.get("partial") else "unknown"
            )
            label = "Details" if reason in ("loop_error", "invalid_response") else "Provider said"
            completion |= {
                "text": f"The turn failed.\n\n{label}: {result['error']}",
                "failure_reason": reason,
            }
        else:
            outcome = "completed"
            # A reply that has been streamed is not repeated.
            if not (self.has_streamed and result["completed"]):
                completion["text"] = result["final_response"]
        settle = partial(self.session.settle, self.id, outcome, result, **completion)
        self.session.gateway.loop.call_soon_threadsafe(settle)
