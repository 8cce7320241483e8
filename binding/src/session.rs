//! Sessions, and the host that a running turn talks to.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use napi::bindgen_prelude::*;
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi_derive::napi;
use serde::Serialize;
use serde_json::Value;
use ts_rs::TS;

use crate::hermes::settings_of;
use crate::json::Json;
use crate::promise::{Cancellation, Failure, promise};
use fusion_hermes::hermes::{Event, Prompt};
use fusion_hermes::session::{
    self, Answer, Host, LogEntry, Options as SessionOptions, Question, TaskLog,
};

/// Takes an event or a question, and answers a question with a promise.
type Listener = ThreadsafeFunction<
    Json<HostMessage>,
    Option<Promise<String>>,
    Json<HostMessage>,
    Status,
    false,
    true,
>;

/// Takes an entry for a task's log. It does not keep the host alive.
type LogWriter = ThreadsafeFunction<Json<LogEntry>, (), Json<LogEntry>, Status, false, true>;

/// What a running turn sends to its host.
#[derive(Serialize, TS)]
#[serde(untagged)]
pub enum HostMessage {
    Event(Event),
    Question(Question),
}

#[napi]
pub struct Session(Arc<session::Session>);

#[napi(catch_unwind)]
pub fn open_session(
    env: &Env,
    settings: Json<Value>,
    options: Json<SessionOptions>,
    #[napi(ts_arg_type = "(entry: Json<LogEntry>) => void")] task_log: Option<LogWriter>,
) -> Result<PromiseRaw<'_, Session>> {
    promise(env, async move {
        let mut options = options.decode("the session's options")?;
        options.task_log = task_log.map(|write| -> TaskLog {
            Arc::new(move |entry| {
                write.call(Json::of(&entry), ThreadsafeFunctionCallMode::NonBlocking);
            })
        });
        let session = session::Session::open(settings_of(&settings)?, options);
        Ok(Session(Arc::new(session.await?)))
    })
}

/// Ends the idle processes that are kept for chats, and the spare.
#[napi(catch_unwind)]
pub fn drain_pool(env: &Env) -> Result<PromiseRaw<'_, ()>> {
    promise(env, session::pool::drain().map(Ok))
}

#[napi]
impl Session {
    #[napi(catch_unwind)]
    pub fn describe_model(&self) -> String {
        self.0.settings().describe_model()
    }

    /// What Fusion files the session's usage under.
    #[napi(catch_unwind)]
    pub fn model_id(&self) -> String {
        let settings = self.0.settings();
        settings.model.as_deref().or(settings.profile.as_deref()).unwrap_or("default").into()
    }

    #[napi(catch_unwind)]
    pub fn prompt<'env>(
        &self,
        env: &'env Env,
        prompt: Json<Prompt>,
        #[napi(ts_arg_type = "(message: Json<HostMessage>) => Promise<string> | undefined")]
        listener: Listener,
        cancellation: &Cancellation,
    ) -> Result<PromiseRaw<'env, Json<Answer>>> {
        let (session, cancel) = (Arc::clone(&self.0), cancellation.token());
        promise(env, async move {
            let answer =
                session.prompt(prompt.decode("the prompt")?, &JsHost(listener), cancel).await?;
            Ok::<_, Failure>(Json::of(&answer))
        })
    }

    #[napi(catch_unwind)]
    pub fn fork<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, Session>> {
        let session = Arc::clone(&self.0);
        promise(env, async move { Ok(Session(Arc::new(session.fork().await?))) })
    }

    /// Hermes's id for the conversation. It waits for a running prompt.
    #[napi(catch_unwind)]
    pub fn id<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, Option<String>>> {
        let session = Arc::clone(&self.0);
        promise(env, async move { Ok(session.id().await) })
    }

    #[napi(catch_unwind)]
    pub fn steer(&self, comment: String) {
        self.0.steer(comment);
    }

    #[napi(catch_unwind)]
    pub fn with_comments(&self, prompt: String) -> String {
        self.0.with_comments(prompt)
    }

    #[napi(catch_unwind)]
    pub fn compact(&self, env: &Env) -> Result<()> {
        self.0.compact().map_err(|error| Failure::from(error).into_js(env))
    }

    #[napi(catch_unwind)]
    pub fn rest<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, ()>> {
        let session = Arc::clone(&self.0);
        promise(env, async move { session.rest().map(Ok).await })
    }

    #[napi(catch_unwind)]
    pub fn close<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, ()>> {
        let session = Arc::clone(&self.0);
        promise(env, async move { session.close().map(Ok).await })
    }
}

struct JsHost(Listener);

impl Host for JsHost {
    fn emit(&self, event: Event) {
        self.0.call(Json::of(&HostMessage::Event(event)), ThreadsafeFunctionCallMode::NonBlocking);
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, std::result::Result<Value, String>> {
        let answer = async move {
            let pending =
                self.0.call_async_catch(Json::of(&HostMessage::Question(question))).await?;
            pending.ok_or_else(|| Error::from_reason("the host gave no answer"))?.await
        };
        answer
            .map(|answer| {
                // The host never rejects: it answers `{ Ok }` or `{ Err }`.
                let answer = answer.map_err(|error| error.reason.clone())?;
                serde_json::from_str(&answer).map_err(|error| error.to_string())?
            })
            .boxed()
    }
}
