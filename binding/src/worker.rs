//! The exports of `fusion_hermes::worker`. Arguments and replies cross as the JSON of the MCP tools.

use fusion_hermes::coder::Coder;
use fusion_hermes::worker::{self, Caller, Reply as WorkerReply, Settings};
use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde_json::Value;
use tokio::sync::watch;

use crate::json::Json;
use crate::promise::{Cancellation, Failure, Variables, promise};

#[napi]
pub struct Workers(worker::Workers);

#[napi]
impl Workers {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        #[napi(ts_arg_type = "Json<Partial<WorkerSettings>>")] settings: Json<Settings>,
        variables: Variables,
    ) -> Result<Self> {
        let settings = Settings::parse(&settings)
            .map_err(|error| Failure::new(error.code(), error).into_js(env))?;
        Ok(Self(worker::Workers::new(settings, variables.into())))
    }

    #[napi(catch_unwind, ts_return_type = "Array<WorkerJob['coder']>")]
    pub fn installed(&self) -> Vec<&'static str> {
        self.0.installed().into_iter().map(Coder::command).collect()
    }

    #[napi(catch_unwind)]
    pub fn call<'env>(
        &self,
        env: &'env Env,
        tool: String,
        parameters: Json<Value>,
        cancellation: &Cancellation,
    ) -> Result<PromiseRaw<'env, Json<WorkerReply>>> {
        let workers = self.0.clone();
        let caller = Caller { cancel: cancellation.token(), progress: watch::Sender::default() };
        promise(env, async move {
            let arguments = serde_json::from_str(&parameters).map_err(|error| {
                Failure::new("INVALID_ARGUMENT", format!("correct the arguments: {error}"))
            })?;
            Ok(Json::of(&workers.call(&tool, arguments, caller).await))
        })
    }

    #[napi(catch_unwind)]
    pub fn take_warnings(&self) -> Vec<String> {
        self.0.take_warnings()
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

/// The commands of all the CLIs that can be workers, installed or not.
#[napi(catch_unwind, ts_return_type = "Array<WorkerJob['coder']>")]
pub fn worker_clis() -> Vec<&'static str> {
    Coder::ALL.map(Coder::command).into()
}
