"""One turn of real Hermes's agent, told as the gateway's events. It runs in a thread of its own."""

import base64
import json
import queue
import secrets
import traceback
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from acp_adapter.edit_approval import set_edit_approval_requester
from agent.context_references import preprocess_context_references
from gateway.session_context import set_session_vars
from sessions import Session
from tools import approval
from tools.terminal_tool import register_task_env_overrides

Json = dict[str, Any]

PROMPT_SECONDS = 300
RESULT_LIMIT = 64 << 10


class Turn:
    def __init__(
        self, session: Session, admission_id: str, text: str, images: list[Json], finite: bool
    ) -> None:
        self.session, self.id = session, admission_id
        self.text, self.images, self.is_finite = text, images, finite
        self.prompts: dict[str, queue.Queue[str]] = {}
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
            waiting.put(answer)
        return {"status": "resolved" if waiting else "already_resolved"}

    def publish(self, kind: str, **payload: Any) -> None:
        self.session.gateway.loop.call_soon_threadsafe(self.session.publish, kind, payload, self.id)

    def ask(self, kind: str, **payload: Any) -> str:
        prompt_id, answers = secrets.token_hex(8), queue.Queue()
        self.prompts[prompt_id] = answers
        generation = self.session.generation
        self.publish(kind, **payload, prompt_id=prompt_id, execution_generation=generation)
        try:
            return answers.get(timeout=PROMPT_SECONDS)
        except queue.Empty:
            return "deny"

    def approve(self, command: str, **more: Any) -> str:
        return self.ask("approval.request", command=command, choices=["once", "deny"], **more)

    def on_dangerous_command(self, request: Json) -> None:
        choice = "deny" if self.is_finite else self.approve(request["command"])
        approval.resolve_gateway_approval(self.session.id, choice)

    def on_edit(self, edit: Any) -> bool:
        described = {**asdict(edit), "paths": edit.path.split(", ")}
        return self.approve(f"Edit {edit.path}", edit=described) == "once"

    def on_clarify(self, question: str, choices: list[str] | None = None) -> str:
        return (
            ""
            if self.is_finite
            else self.ask("clarify.request", question=question, choices=choices)
        )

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
        if not self.has_streamed and "replay-gap" in self.session.gateway.traits:
            self.publish("session.replay_gap")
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
        session, cwd = self.session, self.session.request["cwd"]
        if self.text.lstrip().startswith("/"):
            return {"final_response": f"Ran the command {self.text.split()[0]}.", "completed": True}
        set_session_vars(session_key=session.id, cwd=cwd)
        register_task_env_overrides(session.agent_id, {"cwd": cwd})
        approval.set_current_session_key(session.id)
        approval.register_gateway_notify(session.id, self.on_dangerous_command)
        if session.request.get("yolo"):
            approval.enable_session_yolo(session.id)
        if session.request["source"] == "acp":
            set_edit_approval_requester(self.on_edit)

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
