//! The worker server's settings, its state file and the arguments of its tools.

#![no_main]

use std::sync::LazyLock;

use fusion_hermes::worker::{Continue, Delegate, Parsed, Review, Settings, State, parse};
use fuzz::{Input, Result, json, json_text};
use serde_json::{Value, json};

static FILES: LazyLock<Value> = LazyLock::new(|| {
    let files = [
        include_str!("../../__test__/worker/samples/state-unversioned.json"),
        include_str!("../../__test__/worker/samples/state-v1.json"),
    ];
    files.map(|file| file.parse::<Value>().unwrap()).into()
});

fuzz::target!(check);

fn check(input: &mut Input) -> Result<()> {
    let settings = json!([{ "allow": ["cargo test"], "maxJobs": 2, "timeoutSeconds": 5 }]);
    let _ = Settings::parse(&json_text(input, &settings)?);

    let calls = json!([
        { "task": "a", "work_dir": ".", "policy": "code", "model": "m", "max_turns": 3,
          "background": true },
        { "session_id": "s", "prompt": "a", "max_turns": 3.0 },
        { "scope": "a", "work_dir": "." },
    ]);
    if let Value::Object(arguments) = json(input, &calls)? {
        let _ = (parse::<Continue>(arguments.clone()), parse::<Review>(arguments.clone()));
        if let Ok(Delegate { model, max_turns, .. }) = parse(arguments) {
            assert!(model.0.is_none_or(|name| !name.starts_with('-')) && max_turns.0 > 0);
        }
    }

    if let Parsed::Current(mut state) | Parsed::Upgraded(mut state) =
        State::parse(json_text(input, &FILES)?.as_bytes())
    {
        let id = state.take_job_id();
        assert!(state.jobs.iter().all(|job| job.id != id));
        state.trim();
        let saved = State::parse(&serde_json::to_vec(&state).unwrap());
        assert!(matches!(saved, Parsed::Current(_)), "what is saved can be read: {saved:?}");
    }
    Ok(())
}
