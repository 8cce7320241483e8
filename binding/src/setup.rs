//! What Fusion's setup hooks and model picker need.

use std::path::PathBuf;

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde_json::Value;

use crate::hermes::settings_of;
use crate::json::Json;
use crate::promise::{Failure, Variables, promise};
use fusion_hermes::blocking::unblock;
use fusion_hermes::hermes::setup::{Plan, Wish};
use fusion_hermes::hermes::{Home, Install};
use fusion_hermes::process::Environment;

/// Resolves to the path of the Hermes that a session would run, without running it.
#[napi(catch_unwind)]
pub fn find_hermes(
    env: &Env,
    program: String,
    variables: Variables,
) -> Result<PromiseRaw<'_, Option<String>>> {
    let find = move || Install::find(&program, &variables.into()).ok();
    promise(env, async move {
        Ok(unblock(find).await.map(|install| install.program.to_string_lossy().into()))
    })
}

/// `fusion-hermes setup --yes`, or its `--undo`. Resolves to what is left for the user to do.
#[napi(catch_unwind)]
pub fn set_up(
    env: &Env,
    settings: Json<Value>,
    undo: bool,
    folder: String,
    variables: Variables,
) -> Result<PromiseRaw<'_, Vec<String>>> {
    let work = move || {
        let (env, package) = (&Environment::from(variables), &PathBuf::from(folder));
        let home = Home::active(settings_of(&settings)?.profile.as_deref(), env)?;
        let plan = Plan::new(
            &home,
            &Wish { package, env, undo, companion: true, workers: undo, shim: None },
        );
        let failure = plan.changes.iter().find_map(|change| {
            change.apply().err().map(|error| format!("Could not {change}, because {error}."))
        });
        Ok::<_, Failure>(failure.into_iter().chain(plan.obstacles).collect())
    };
    promise(env, unblock(work))
}
