//! What a coding CLI prints while it works, and the commands that it may be allowed.

#![no_main]

use fusion_hermes::coder::Coder;
use fusion_hermes::coder::task::{Command, Transcript};
use fuzz::{Input, Result, json_text, text};
use serde_json::json;

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let usage = json!({
        "input_tokens": 1, "cached_input_tokens": 2, "cache_read_input_tokens": 3,
        "output_tokens": 4,
    });
    let samples = json!([
        { "type": "system", "subtype": "init", "session_id": "s" },
        { "type": "assistant",
          "message": { "content": [{ "type": "text", "text": "a" },
          { "type": "tool_use", "name": "Bash", "input": { "command": "ls" } }] } },
        { "type": "result", "subtype": "success", "result": "a", "num_turns": 2, "usage": usage,
          "total_cost_usd": 0.1,
          "model_usage_since_last_result": { "a": { "costUSD": 1 }, "b": { "costUSD": 2 } },
          "permission_denials": [{ "tool_name": "Write" }] },
        { "type": "thread.started", "thread_id": "s" },
        { "type": "item.completed",
          "item": { "type": "file_change", "status": "completed", "changes": [{ "path": "a" }] } },
        { "type": "turn.completed", "usage": usage },
        { "type": "turn.failed", "error": { "message": "401 Unauthorized" } },
        { "type": "tool_use", "sessionID": "s",
          "part": { "tool": "edit",
          "state": { "status": "completed", "input": { "path": "a" } } } },
        { "type": "step_finish",
          "part": { "reason": "stop", "cost": 0.1,
          "tokens": { "input": 1, "output": 2, "cache": { "read": 3 } } } },
        { "type": "error",
          "error": { "name": "a", "data": { "message": "b", "statusCode": 401 } } },
    ]);
    let (coder, mut transcript) = (*input.choose(&Coder::ALL)?, Transcript::default());
    for _ in 0..input.int_in_range(1..=12)? {
        coder.worker().read(&json_text(input, &samples)?, &mut transcript);
    }
    assert!(
        transcript.activity.is_none_or(|line| !line.contains('\n') && line.chars().count() <= 160)
    );
    assert!(transcript.usage.is_none_or(
        |usage| coder.command() == "codex" || usage.cached_input_tokens <= usage.input_tokens
    ));

    let command = text(input, &["cargo", "test", ";", "*", "$(", "&"])?;
    if command.parse::<Command>().is_ok() {
        assert!(!command.trim().contains([';', '*', '$', '&', '\n']));
    }
    Ok(())
}
