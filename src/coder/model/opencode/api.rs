//! The requests that make up a prompt, in both generations of OpenCode's API.

use reqwest::Method;
use serde_json::{Value, json};

use super::server::{AGENT, Feed, Server};
use crate::coder::model::answer::string;
use crate::coder::model::text::Transcript;
use crate::coder::model::{Error, Image, Kind, Limits, Prompt};

/// A session with no title costs a second request, which thinks of one.
const TITLE: &str = "hermes-shim";

#[derive(Clone, Copy)]
enum Generation {
    First,
    Second,
}

pub struct Api {
    server: Server,
    generation: Generation,
    models: Vec<Entry>,
    /// As `provider/model`.
    default: String,
}

pub struct Entry {
    provider: String,
    id: String,
    pub limits: Limits,
    /// The names of its levels of effort.
    variants: Vec<String>,
}

pub struct Question<'a> {
    pub model: &'a Entry,
    pub prompt: &'a Prompt,
    pub transcript: &'a Transcript,
}

impl Api {
    /// The second generation answers the routes of the first with its web page.
    pub async fn discover(server: Server) -> Result<Self, Error> {
        let get = |path| server.call(Method::GET, path, None);
        let first = get("/config/providers").await;
        if let Some((catalog, providers)) = first
            .as_ref()
            .ok()
            .and_then(|catalog| Some((catalog, catalog["providers"].as_array()?)))
        {
            let models = providers.iter().filter_map(|provider| provider["models"].as_object());
            let models = models.flat_map(|models| models.values().map(Entry::new)).collect();
            let provider = string(&catalog["providers"][0]["id"]);
            let default = match get("/config").await?["model"].as_str() {
                Some(configured) => configured.into(),
                None => format!("{provider}/{}", string(&catalog["default"][provider])),
            };
            return Ok(Self { server, generation: Generation::First, models, default });
        }
        let catalog = get("/api/model").await.or_else(|error| first.and(Err(error)))?;
        let models = catalog["data"].as_array().into_iter().flatten().map(Entry::new).collect();
        let default = Entry::new(&get("/api/model/default").await?["data"]).name();
        Ok(Self { server, generation: Generation::Second, models, default })
    }

    pub fn models(&self) -> &[Entry] {
        &self.models
    }

    /// Takes `provider/model`, or a model's id alone.
    pub fn find(&self, model: Option<&str>) -> Result<&Entry, Error> {
        let name = model.unwrap_or(&self.default);
        let by_name = self.models.iter().find(|entry| entry.name() == name);
        by_name.or_else(|| self.models.iter().find(|entry| entry.id == name)).ok_or_else(|| {
            let remedy =
                "choose one from /v1/models, or log in to its provider and restart the shim";
            Error::new(Kind::UnknownModel, format!("`opencode` has no model `{name}`; {remedy}"))
        })
    }

    pub async fn subscribe(&self) -> Result<Feed, Error> {
        self.server.subscribe(&self.path("/event")).await
    }

    pub async fn create_session(&self, question: &Question<'_>) -> Result<String, Error> {
        let Entry { provider, id, .. } = question.model;
        let (settings, pointer) = match self.generation {
            Generation::First => (json!({ "title": TITLE }), "/id"),
            Generation::Second => {
                let model = question.with_variant(json!({ "providerID": provider, "id": id }));
                let denial = json!({ "action": "*", "resource": "*", "effect": "deny" });
                let settings = json!({ "title": TITLE, "agent": AGENT, "model": model, "permissions": [denial] });
                (settings, "/data/id")
            }
        };
        let session = self.post("/session", settings).await?;
        let id = session.pointer(pointer).and_then(Value::as_str).map(String::from);
        id.ok_or_else(|| Error::protocol("opencode", "its session has no id"))
    }

    pub async fn ask(&self, session: &str, question: &Question<'_>) -> Result<(), Error> {
        let Transcript { instructions, conversation, .. } = question.transcript;
        let images = question.prompt.images();
        let (route, body) = match self.generation {
            Generation::First => {
                let files = images.filter_map(|image| match image {
                    Image::Inline { media_type, .. } => {
                        Some(json!({ "type": "file", "mime": media_type, "url": image.url() }))
                    }
                    Image::Remote(_) => None,
                });
                let text = json!({ "type": "text", "text": conversation });
                let body = json!({
                    "agent": AGENT,
                    "model": { "providerID": question.model.provider, "modelID": question.model.id },
                    "system": instructions,
                    "parts": std::iter::once(text).chain(files).collect::<Vec<_>>(),
                });
                ("prompt_async", question.with_variant(body))
            }
            // It has no stable way to set a system prompt for one session.
            Generation::Second => {
                let files: Vec<_> = images.map(|image| json!({ "uri": image.url() })).collect();
                (
                    "prompt",
                    json!({ "text": format!("{instructions}\n\n{conversation}"), "files": files }),
                )
            }
        };
        self.post(&format!("/session/{session}/{route}"), body).await.map(drop)
    }

    /// Stops a session, and removes it from the user's history.
    pub async fn discard(&self, session: &str) -> Result<(), Error> {
        let stop = match self.generation {
            Generation::First => "abort",
            Generation::Second => "interrupt",
        };
        self.post(&format!("/session/{session}/{stop}"), json!({})).await?;
        self.server
            .call(Method::DELETE, &self.path(&format!("/session/{session}")), None)
            .await
            .map(drop)
    }

    async fn post(&self, route: &str, body: Value) -> Result<Value, Error> {
        self.server.call(Method::POST, &self.path(route), Some(body)).await
    }

    fn path(&self, route: &str) -> String {
        match self.generation {
            Generation::First => route.into(),
            Generation::Second => format!("/api{route}"),
        }
    }
}

impl Entry {
    fn new(model: &Value) -> Self {
        let variants = match &model["variants"] {
            Value::Object(variants) => variants.keys().cloned().collect(),
            Value::Array(variants) => {
                variants.iter().map(|variant| string(&variant["id"]).into()).collect()
            }
            _ => Vec::new(),
        };
        let limit = &model["limit"];
        Self {
            provider: string(&model["providerID"]).into(),
            id: string(&model["id"]).into(),
            limits: Limits::new(limit["context"].as_u64(), limit["output"].as_u64()),
            variants,
        }
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.provider, self.id)
    }
}

impl Question<'_> {
    /// Adds the prompt's effort to `object`, if the model has a variant of that name.
    fn with_variant(&self, mut object: Value) -> Value {
        let effort = json!(self.prompt.effort);
        if self.model.variants.iter().any(|variant| effort == *variant) {
            object["variant"] = effort;
        }
        object
    }
}
