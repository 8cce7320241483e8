//! The doctor's report, and the part of it that Fusion asks for.

use std::path::Path;

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde_json::Value;

use crate::hermes::settings_of;
use crate::json::Json;
use crate::promise::{Variables, promise};
use fusion_hermes::doctor::{Doctor, Report as DoctorReport, SetupStatus};
use fusion_hermes::hermes::Settings;

#[napi(catch_unwind)]
pub fn examine(
    env: &Env,
    set: Json<Value>,
    live: bool,
    folder: String,
    variables: Variables,
) -> Result<PromiseRaw<'_, Json<DoctorReport>>> {
    promise(env, async move {
        let env = &variables.into();
        let settings = Settings::resolve(&set.decode("the settings")?, env);
        let report =
            Doctor { settings, env, package: Path::new(&folder), live, asks_fusion: false }
                .examine()
                .await;
        Ok(Json::of(&report))
    })
}

#[napi(catch_unwind)]
pub fn setup_status(
    env: &Env,
    settings: Json<Value>,
    folder: String,
    variables: Variables,
) -> Result<PromiseRaw<'_, Json<SetupStatus>>> {
    promise(env, async move {
        let (settings, env) = (settings_of(&settings)?, variables.into());
        Ok(Json::of(&SetupStatus::of(&settings, &env, Path::new(&folder)).await))
    })
}
