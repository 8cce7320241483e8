//! The exports of `fusion_hermes::worker`. Arguments and replies cross as the JSON of the MCP tools.

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde_json::Value;
use tokio::sync::watch;

use crate::promise::{Cancellation, Failure, Variables, promise};
use fusion_hermes::coder::Coder;
use fusion_hermes::context::parse_json;
use fusion_hermes::worker::{self, Caller, Settings};

#[napi]
pub struct Workers(worker::Workers);

#[napi(object)]
pub struct WorkerReply {
    pub is_error: bool,
    pub body: Value,
}

#[napi]
impl Workers {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        settings: String,
        #[napi(ts_arg_type = "Record<string, string>")] variables: Variables,
    ) -> Result<Self> {
        let settings = Settings::parse(&settings)
            .map_err(|error| Failure::new(error.code(), error).into_js(env))?;
        Ok(Self(worker::Workers::new(settings, variables.into())))
    }

    #[napi(catch_unwind)]
    pub fn installed(&self) -> Vec<&'static str> {
        self.0.installed().into_iter().map(Coder::command).collect()
    }

    #[napi(catch_unwind)]
    pub fn call<'env>(
        &self,
        env: &'env Env,
        tool: String,
        parameters: String,
        cancellation: &Cancellation,
    ) -> Result<PromiseRaw<'env, WorkerReply>> {
        let workers = self.0.clone();
        let caller = Caller { cancel: cancellation.token(), progress: watch::Sender::default() };
        promise(env, async move {
            let arguments = parse_json(&parameters).map_err(|error| {
                Failure::new("INVALID_ARGUMENT", format!("correct the arguments: {error}"))
            })?;
            let reply = workers.call(&tool, arguments, caller).await;
            Ok(WorkerReply { is_error: reply.is_err(), body: reply.unwrap_or_else(|body| body) })
        })
    }

    #[napi(catch_unwind)]
    pub fn close<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, ()>> {
        let workers = self.0.clone();
        promise(env, async move {
            workers.close().await;
            Ok(())
        })
    }
}
