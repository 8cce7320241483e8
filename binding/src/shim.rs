//! The exports of `fusion_hermes::shim`.

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde_json::Value;

use crate::json::Json;
use crate::promise::{Failure, Variables, promise};
use fusion_hermes::shim::{Options as ShimFlags, Shim};

/// A listening shim, which closes if it is collected.
#[napi]
pub struct RunningShim(Shim);

#[napi]
impl RunningShim {
    #[napi(getter, catch_unwind)]
    pub fn url(&self) -> String {
        self.0.url().into()
    }

    #[napi(catch_unwind)]
    pub fn close(&self) {
        self.0.close();
    }

    /// Keeps the event loop alive until the shim has closed.
    #[napi(catch_unwind)]
    pub fn closed<'env>(&self, env: &'env Env) -> Result<PromiseRaw<'env, ()>> {
        promise(env, futures_util::FutureExt::map(self.0.closed(), Ok))
    }
}

#[napi(catch_unwind)]
pub fn start_shim(
    env: &Env,
    #[napi(ts_arg_type = "Json<Partial<ShimFlags>>")] options: Json<ShimFlags>,
    variables: Variables,
) -> Result<PromiseRaw<'_, RunningShim>> {
    promise(env, async move {
        let options = serde_json::from_str::<Value>(&options).unwrap_or_default();
        let options = serde_path_to_error::deserialize(options).map_err(|error| {
            Failure::new(
                "INVALID_OPTIONS",
                format!("the options of `startShim` are not valid: {error}"),
            )
        })?;
        let shim = Shim::start(options, variables.into()).await;
        shim.map(RunningShim).map_err(|error| Failure::new(error.code(), error))
    })
}
