//! The doctor's report.

use std::path::Path;

use napi::bindgen_prelude::*;
use napi_derive::napi;

use crate::hermes::decode;
use crate::promise::{Variables, promise};
use fusion_hermes::doctor::Doctor;
use fusion_hermes::hermes::Settings;

#[napi(catch_unwind)]
pub fn examine(
    env: &Env,
    set: String,
    live: bool,
    folder: String,
    #[napi(ts_arg_type = "Record<string, string>")] variables: Variables,
) -> Result<PromiseRaw<'_, String>> {
    promise(env, async move {
        let env = &variables.into();
        let settings = Settings::resolve(&decode("the settings", &set)?, env);
        let report = Doctor { settings, env, package: Path::new(&folder), live }.examine().await;
        Ok(serde_json::json!(report).to_string())
    })
}
