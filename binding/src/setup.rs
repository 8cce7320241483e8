//! What Fusion's setup hooks and model picker need.

use std::path::PathBuf;

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde_json::Value;

use crate::hermes::settings_of;
use crate::json::Json;
use crate::promise::{Variables, promise};
use fusion_hermes::blocking::unblock;
use fusion_hermes::doctor::needs_companion_copy;
use fusion_hermes::hermes::setup::{Plan, SetupRequest, lock};
use fusion_hermes::hermes::{Install, Target, find_home};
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
    promise(env, async move {
        let (settings, mut env) = (settings_of(&settings)?, Environment::from(variables));
        let home = find_home(&settings, &mut env).await?;
        let companion = undo
            || needs_companion_copy(&Target::resolve(settings, env.clone(), None).await?).await;
        Ok(unblock(move || {
            let (env, package) = (&env, &PathBuf::from(folder));
            let request = SetupRequest {
                package,
                env,
                undo,
                skill: true,
                companion,
                workers: undo,
                shim: None,
            };
            let _lock = match lock(&home) {
                Ok(lock) => lock,
                Err(problem) => return vec![format!("{problem}.")],
            };
            let plan = Plan::new(&home, &request);
            let failure = plan.apply().err().map(|it| format!("Setup {}.", it.replace('\n', ", ")));
            failure.into_iter().chain(plan.obstacles).collect()
        })
        .await)
    })
}

/// Resolves to the name and the folder of the profile that sessions with these settings use.
#[napi(catch_unwind, js_name = "findHome")]
pub fn home_of(
    env: &Env,
    settings: Json<Value>,
    variables: Variables,
) -> Result<PromiseRaw<'_, (String, String)>> {
    promise(env, async move {
        let home = find_home(&settings_of(&settings)?, &mut variables.into()).await?;
        Ok((home.profile, home.folder.to_string_lossy().into()))
    })
}
