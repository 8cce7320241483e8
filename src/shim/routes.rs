//! The routes of a shim in front of a CLI, and the answers to all but those that ask the model.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::future::try_join_all;
use serde::Serialize;
use serde_json::{Value, json};

use super::app::App;
use super::completion::{count_tokens, respond};
use super::error::ApiError;
use super::model_name::is_model_name;
use super::wire::{ChatReply, MessagesReply, ResponsesReply};
use crate::coder::model::Limits;

const SERVER: &str = "hermes-shim-http";
const PROVIDER_LABEL: &str = "cli-http-shim";

type Shared = State<Arc<App>>;
type Answer = Result<Json<Value>, ApiError>;

/// A model, as `/v1/models` lists it.
#[derive(Serialize)]
#[serde(tag = "object", rename = "model")]
struct Card {
    id: String,
    created: u64,
    owned_by: &'static str,
    context_length: u64,
    max_model_len: u64,
    max_completion_tokens: u64,
}

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/v1/chat/completions", post(respond::<ChatReply>))
        .route("/v1/responses", post(respond::<ResponsesReply>))
        .route("/v1/messages", post(respond::<MessagesReply>))
        .route("/v1/messages/count_tokens", post(count_tokens))
        .route("/v1/models", get(models))
        .route("/v1/models/{*name}", get(model))
        .route("/v1/debug/stats", get(|State(app): Shared| async move { Json(app.report().await) }))
        .route("/v1/debug/quota", get(quota))
        .route("/health", get(health))
        .route("/version", get(|| async { Json(json!({ "version": crate::package::version() })) }))
        .route("/api/v1/models", get(lm_studio_models))
        .route("/api/tags", get(ollama_tags))
        .route("/props", get(props))
        .route("/v1/props", get(props))
        .route("/info", get(info))
        .route("/v1/info", get(info))
        .method_not_allowed_fallback(|method, uri| async move {
            no_route(StatusCode::METHOD_NOT_ALLOWED, &method, &uri)
        })
        .fallback(|method, uri| async move { no_route(StatusCode::NOT_FOUND, &method, &uri) })
        .with_state(app)
}

pub async fn health() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

/// Clients probe for many routes, so this is not worth a line in the log.
fn no_route(status: StatusCode, method: &Method, uri: &Uri) -> (StatusCode, Json<Value>) {
    let remedy = "POST to /v1/chat/completions, /v1/responses or /v1/messages";
    let problem = format!("there is no {method} {}; {remedy}", uri.path());
    (status, Json(json!({ "error": ApiError::new(status, "unknown_route", problem).to_json() })))
}

async fn quota(State(app): Shared) -> Json<Value> {
    Json(match app.model.quota() {
        Some(limits) => json!({ "status": "known", "limits": limits }),
        None => json!({ "status": "unknown" }),
    })
}

async fn models(State(app): Shared) -> Answer {
    Ok(Json(json!({ "object": "list", "data": cards(&app).await? })))
}

async fn model(State(app): Shared, Path(name): Path<String>) -> Answer {
    let is_meant =
        |listed: &String| *listed == name || listed == app.model.program().unqualified(&name);
    if !is_model_name(&name) || !names(&app).await?.iter().any(is_meant) {
        let problem = format!("`{name}` is not listed; see /v1/models, or add it with `--model`");
        return Err(ApiError::new(StatusCode::NOT_FOUND, "model_not_found", problem));
    }
    Ok(Json(json!(card(&app, name).await?)))
}

/// Any answer here makes Hermes take the server for LM Studio, and look for the context length
/// where that has it.
async fn lm_studio_models(State(app): Shared) -> Answer {
    let cards = cards(&app).await?;
    let loaded = cards.iter().map(|card| {
        let instance = json!({ "config": { "context_length": card.context_length } });
        json!({ "key": card.id, "loaded_instances": [instance] })
    });
    Ok(Json(json!({ "object": "list", "models": loaded.collect::<Vec<_>>(), "data": cards })))
}

async fn ollama_tags(State(app): Shared) -> Answer {
    let tags = names(&app).await?.into_iter().map(|name| {
        json!({ "name": name, "model": name, "modified_at": null, "size": 0, "digest": "", "details": {} })
    });
    Ok(Json(json!({ "models": tags.collect::<Vec<_>>() })))
}

async fn props(State(app): Shared) -> Answer {
    let models = names(&app).await?;
    Ok(Json(
        json!({ "provider_label": PROVIDER_LABEL, "api_mode": "chat_completions", "models": models }),
    ))
}

async fn info(State(app): Shared) -> Answer {
    let program = app.model.program();
    let is_known = !program.is_generic();
    let window = app.model.limits(app.default_model()).await?.window;
    Ok(Json(json!({
        "server": SERVER,
        "version": crate::package::version(),
        "provider_label": PROVIDER_LABEL,
        "cli_profile": program.profile_name(),
        "model_id": app.default_model(),
        "models": cards(&app).await?,
        "max_input_length": window,
        "max_total_tokens": window,
        "max_concurrent_requests": app.options.max_concurrent,
        "api_modes": ["chat_completions", "codex_responses", "anthropic_messages"],
        "capabilities": {
            "chat_completions": true,
            "responses_api": true,
            "streaming": true,
            "tools": true,
            "tool_choice": true,
            "vision": is_known,
            "reasoning": is_known,
            "prompt_caching": program.caches_prompts(),
        },
    })))
}

async fn names(app: &App) -> Result<Vec<String>, ApiError> {
    match app.options.models.as_slice() {
        [] => Ok(app.model.names().await?),
        chosen => Ok(chosen.into()),
    }
}

async fn cards(app: &App) -> Result<Vec<Card>, ApiError> {
    try_join_all(names(app).await?.into_iter().map(|name| card(app, name))).await
}

async fn card(app: &App, name: String) -> Result<Card, ApiError> {
    let Limits { window, output } = app.model.limits(&name).await?;
    Ok(Card {
        id: name,
        created: 0,
        owned_by: PROVIDER_LABEL,
        context_length: window,
        max_model_len: window,
        max_completion_tokens: output,
    })
}
