//! The models that `codex` knows, rewritten so that each takes a client's tools directly.
//!
//! As shipped, newer models get one `exec` tool that runs scripts inside `codex`.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::coder::model::answer::string;
use crate::coder::model::program::START_LIMIT;
use crate::coder::model::{Effort, Error, Kind, Program};
use crate::process::Deadline;

/// Each entry holds a model's stock prompt.
const CATALOG_LIMIT: usize = 32 << 20;

pub struct Catalog {
    path: PathBuf,
    /// The default comes first.
    models: Vec<Entry>,
}

struct Entry {
    name: String,
    listed: bool,
    window: Option<u64>,
    efforts: Vec<Effort>,
}

impl Catalog {
    pub async fn load(program: &Program) -> Result<Self, Error> {
        let running = program.launch().args(["debug", "models", "--bundled"]).spawn()?;
        let output = running.output("", CATALOG_LIMIT, &Deadline::after(START_LIMIT)).await;
        let exit = output.end?;
        if !exit.success() {
            return Err(Error::from_exit("codex", exit, &output.stderr));
        }
        let mut catalog: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
        let models = catalog.get_mut("models").and_then(Value::as_array_mut);
        let models = models.ok_or_else(|| Error::protocol("codex", "it listed no models"))?;
        models.sort_by_key(|model| model["priority"].as_i64());
        let entries = models.iter().map(Entry::new).collect();
        for model in models.iter_mut().filter_map(Value::as_object_mut) {
            model.extend(overrides().map(|(name, value)| (name.into(), value)));
        }
        let path = program.scratch().join("models.json");
        tokio::fs::write(&path, catalog.to_string()).await.map_err(|error| {
            Error::new(Kind::Failed, format!("\"{}\" cannot be written: {error}", path.display()))
        })?;
        Ok(Self { path, models: entries })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn listed(&self) -> impl Iterator<Item = &str> {
        self.models.iter().filter(|model| model.listed).map(|model| model.name.as_str())
    }

    pub fn window(&self, model: Option<&str>) -> Option<u64> {
        self.find(model.or(self.listed().next())?)?.window
    }

    /// `wanted`, or the highest effort of a model that does not go that far.
    pub fn nearest_effort(&self, model: &str, wanted: Effort) -> Effort {
        let highest = self.find(model).and_then(|model| model.efforts.iter().copied().max());
        wanted.min(highest.unwrap_or(wanted))
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        self.models.iter().find(|model| model.name == name)
    }
}

impl Entry {
    fn new(model: &Value) -> Self {
        let levels = model["supported_reasoning_levels"].as_array().into_iter().flatten();
        Self {
            name: string(&model["slug"]).into(),
            listed: model["visibility"] == "list",
            window: model["context_window"].as_u64(),
            efforts: levels
                .filter_map(|level| serde_json::from_value(level["effort"].clone()).ok())
                .collect(),
        }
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
