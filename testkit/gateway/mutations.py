"""The operations of `session.mutate`. A function's keywords are the keys that its payload may have.

`H/` stands for `hermes_agent/` in Hermes's repository. The payloads are those of
`validate_action` in H/hermes_state_mutations.py.
"""

import copy
import secrets
from pathlib import Path
from typing import Any

from hermes_cli.runtime_provider import resolve_runtime_provider
from hermes_constants import parse_reasoning_effort
from policy import Refusal, checked_servers, require
from sessions import Session

Json = dict[str, Any]

#: These go through while a turn runs (H/gateway/session_mutations.py).
WHILE_BUSY = {"rename"}


def model(session: Session, model: str, provider: str = "", confirm: str = "") -> Json:
    """H/gateway/session_mutation_model.py. A guarded pick succeeds, and changes nothing."""
    if provider:
        try:
            resolve_runtime_provider(requested=provider)
        except Exception:
            raise Refusal("model_resolution_failed") from None
    token = f"{model}@{session.revision}"
    if "costly" in model and confirm != token:
        message = f"{model} costs much more."
        return {"status": "confirmation_required", "confirm": token, "confirm_message": message}
    session.policy.model, session.policy.provider = model, provider or session.policy.provider
    return {"model": model}


def reasoning(session: Session, effort: str | None) -> Json:
    """H/gateway/session_mutation_policy.py. `None` gives the level back to the profile."""
    require(effort is None or parse_reasoning_effort(effort), "payload", "not a known level")
    session.policy.reasoning = effort
    return {}


def workspace(session: Session, cwd: str) -> Json:
    """H/gateway/session_mutation_policy.py"""
    require(Path(cwd).is_dir(), "payload", "not a directory")
    session.policy.cwd = cwd
    return {}


def editor_mcp(session: Session, mcp_servers: list[Json]) -> Json:
    """H/gateway/session_local_mcp.py"""
    require(session.policy.is_editor, "operation", "not an ACP session")
    session.connected = session.servers.replace(checked_servers(mcp_servers))
    return {}


def rename(session: Session, title: str) -> Json:
    """H/hermes_state_mutations.py. Titles are unique."""
    try:
        session.gateway.db.set_session_title(session.agent_id, title)
    except ValueError as error:
        raise Refusal("invalid_params", field="title", detail=str(error)) from None
    return {"title": title}


def compress(session: Session) -> Json:
    """H/gateway/session_mutation_compress.py. With nothing to remove, it is a `noop`."""
    history = session.history()
    compressor = (session.agent or session.build_agent()).context_compressor
    compressed = compressor.compress(copy.deepcopy(history), force=True)
    if not any(message.get("_compressed_summary") for message in compressed):
        return {"status": "noop"}
    session.gateway.db.archive_and_compact(session.agent_id, compressed)
    return {}


def branch(
    session: Session, through_message_id: int | None = None, mcp_servers: list[Json] | None = None
) -> Json:
    """H/hermes_state_mutation_branch.py. It cannot reach behind a compression."""
    gateway = session.gateway
    rows = gateway.db.get_messages(session.agent_id)
    ids = [row["id"] for row in rows]
    if through_message_id is not None:
        require(through_message_id in ids, "through_message_id", "not an active message")
        rows = rows[: ids.index(through_message_id) + 1]
    require(mcp_servers is None or session.policy.is_editor, "payload", "not an ACP session")
    if mcp_servers is None and session.connected:
        raise Refusal("runtime_coordination_required")
    child = gateway.add(secrets.token_hex(), copy.deepcopy(session.policy), mcp_servers or [])
    kept = ("role", "content", "tool_calls", "tool_call_id", "tool_name", "finish_reason")
    gateway.db.replace_messages(child.agent_id, [{key: row[key] for key in kept} for row in rows])
    title = gateway.db.get_session_title(session.agent_id) or "branch"
    gateway.db.set_session_title(child.agent_id, gateway.db.get_next_title_in_lineage(title))
    return {"branched_session_id": child.id, "copied_messages": len(rows)}


def rewind(session: Session, target_message_id: int) -> Json:
    """H/hermes_state_mutations.py. It sets a message of the user's aside, and all after it."""
    rows = session.gateway.db.get_messages(session.agent_id)
    is_prompt = any((row["id"], row["role"]) == (target_message_id, "user") for row in rows)
    require(is_prompt, "target_message_id", "no longer in session history")
    session.gateway.db.rewind_to_message(session.agent_id, target_message_id)
    # H/hermes_state_mutation_transcript.py counts the rows anew, which 0.19's store does not.
    kept = [row for row in rows if row["id"] < target_message_id]
    counts = len(kept), sum(len(row["tool_calls"] or ()) for row in kept), session.agent_id
    sql = "UPDATE sessions SET message_count = ?, tool_call_count = ? WHERE id = ?"
    session.gateway.db._execute_write(lambda store: store.execute(sql, counts))
    session.generation += 1
    return {}


def delete(session: Session) -> Json:
    """H/hermes_state_mutations.py"""
    session.gateway.db.delete_session(session.agent_id)
    del session.gateway.sessions[session.id]
    return {}


OPERATIONS = {
    operation.__name__: operation
    for operation in (
        *(model, reasoning, workspace, editor_mcp),
        *(rename, compress, branch, rewind, delete),
    )
}
