//! The requests that make up a prompt, in both generations of OpenCode's API.

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::catalog::{Catalog, Entry, Generation, InData};
use super::serve::{AGENT, Endpoint, Feed};
use crate::coder::model::text::Transcript;
use crate::coder::model::{Error, Image, Prompt, Tasks};

/// A session with no title costs a second request, which thinks of one.
const TITLE: &str = "hermes-shim";

pub struct Api {
    endpoint: Endpoint,
    pub catalog: Catalog,
    /// Sessions that are yet to be deleted, which the server outlives.
    pub sessions: Tasks,
}

#[derive(Deserialize)]
struct Session {
    id: String,
}

pub struct Question<'a> {
    pub model: &'a Entry,
    pub prompt: &'a Prompt,
    pub transcript: &'a Transcript,
}

impl Api {
    pub fn scratch(&self) -> &std::path::Path {
        &self.endpoint.scratch
    }

    pub async fn discover(endpoint: Endpoint, sessions: Tasks) -> Result<Self, Error> {
        Ok(Self { catalog: Catalog::load(&endpoint).await?, endpoint, sessions })
    }

    pub async fn subscribe(&self) -> Result<Feed, Error> {
        self.endpoint.subscribe(&self.path("/event")).await
    }

    pub async fn create_session(&self, question: &Question<'_>) -> Result<String, Error> {
        let Entry { provider, id, .. } = question.model;
        let session: Option<Session> = match self.catalog.generation {
            Generation::First => self.post("/session", json!({ "title": TITLE })).await?,
            Generation::Second => {
                let model = question.with_variant(json!({ "providerID": provider, "id": id }));
                let denial = json!({ "action": "*", "resource": "*", "effect": "deny" });
                let settings = json!({ "title": TITLE, "agent": AGENT, "model": model, "permissions": [denial] });
                self.post("/session", settings).await?.map(|InData { data }| data)
            }
        };
        session.map(|it| it.id).ok_or_else(|| Error::protocol("opencode", "its session has no id"))
    }

    pub async fn ask(&self, session: &str, question: &Question<'_>) -> Result<(), Error> {
        let Transcript { instructions, conversation, .. } = question.transcript;
        let images = question.prompt.images();
        let (route, body) = match self.catalog.generation {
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
        self.post::<Value>(&format!("/session/{session}/{route}"), body).await.map(drop)
    }

    /// Stops a session, and removes it from the user's history.
    pub async fn discard(&self, session: &str) -> Result<(), Error> {
        let stop = match self.catalog.generation {
            Generation::First => "abort",
            Generation::Second => "interrupt",
        };
        self.post::<Value>(&format!("/session/{session}/{stop}"), json!({})).await?;
        self.endpoint
            .call::<Value>(Method::DELETE, &self.path(&format!("/session/{session}")), None)
            .await
            .map(drop)
    }

    async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: Value,
    ) -> Result<Option<T>, Error> {
        self.endpoint.call(Method::POST, &self.path(route), Some(body)).await
    }

    fn path(&self, route: &str) -> String {
        match self.catalog.generation {
            Generation::First => route.into(),
            Generation::Second => format!("/api{route}"),
        }
    }
}

impl Question<'_> {
    /// Adds the prompt's effort to `object`, if the model has a variant of that name.
    fn with_variant(&self, mut object: Value) -> Value {
        let effort = json!(self.prompt.effort);
        if effort.as_str().is_some_and(|name| self.model.has_variant(name))
            && let Some(fields) = object.as_object_mut()
        {
            fields.insert("variant".into(), effort);
        }
        object
    }
}
