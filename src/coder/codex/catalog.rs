//! The models that `codex` knows, rewritten so that each takes a client's tools directly.
//!
//! As shipped, newer models get one `exec` tool that runs scripts inside `codex`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::coder::model::{Effort, Error, Kind, Program, START_LIMIT};
use crate::process::Deadline;

/// Each entry holds a model's stock prompt.
const CATALOG_LIMIT: usize = 32 << 20;

pub struct Catalog {
    path: PathBuf,
    /// The default comes first.
    models: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    slug: String,
    priority: Option<i64>,
    visibility: String,
    context_window: Option<u64>,
    supported_reasoning_levels: Vec<Level>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Level {
    Known { effort: Effort },
    Other(serde::de::IgnoredAny),
}

/// What `codex debug models` prints.
#[derive(Deserialize)]
struct Listing<T> {
    models: Vec<T>,
}

impl Catalog {
    pub async fn load(program: &Program) -> Result<Self, Error> {
        let running = program.launch().args(["debug", "models", "--bundled"]).spawn()?;
        let output = running.output("", CATALOG_LIMIT, &Deadline::after(START_LIMIT)).await;
        let exit = output.end?;
        if !exit.success() {
            return Err(Error::from_exit("codex", exit, &output.stderr));
        }
        let unreadable = |error| Error::protocol("codex", format!("it listed no models: {error}"));
        let Listing::<Entry> { models: mut entries } =
            serde_json::from_str(&output.stdout).map_err(unreadable)?;
        entries.sort_by_key(|entry| entry.priority);
        // Read again in full, because all that we do not change goes back to `codex`.
        let Listing::<Map<_, _>> { mut models } =
            serde_json::from_str(&output.stdout).map_err(unreadable)?;
        for model in &mut models {
            model.extend(overrides().map(|(name, value)| (name.into(), value)));
        }
        let catalog = json!({ "models": models });
        let path = program.scratch.path().join("models.json");
        tokio::fs::write(&path, catalog.to_string()).await.map_err(|error| {
            Error::new(Kind::Failed, format!("\"{}\" cannot be written: {error}", path.display()))
        })?;
        Ok(Self { path, models: entries })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn listed(&self) -> impl Iterator<Item = &str> {
        self.models
            .iter()
            .filter(|model| model.visibility == "list")
            .map(|model| model.slug.as_str())
    }

    pub fn window(&self, model: Option<&str>) -> Option<u64> {
        self.find(model.or(self.listed().next())?)?.context_window
    }

    /// `wanted`, or the highest effort of a model that does not go that far.
    pub fn nearest_effort(&self, model: &str, wanted: Effort) -> Effort {
        let highest = self.find(model).and_then(Entry::highest_effort);
        wanted.min(highest.unwrap_or(wanted))
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        self.models.iter().find(|model| model.slug == name)
    }
}

impl Entry {
    fn highest_effort(&self) -> Option<Effort> {
        let efforts = self.supported_reasoning_levels.iter().filter_map(|level| match level {
            Level::Known { effort } => Some(*effort),
            Level::Other(_) => None,
        });
        efforts.max()
    }
}

fn overrides() -> [(&'static str, Value); 6] {
    [
        ("tool_mode", json!("direct")),
        ("experimental_supported_tools", json!([])),
        ("apply_patch_tool_type", Value::Null),
        ("supports_search_tool", json!(false)),
        // With no known window, `codex` never compacts: that is the client's job.
        ("context_window", Value::Null),
        ("max_context_window", Value::Null),
    ]
}
