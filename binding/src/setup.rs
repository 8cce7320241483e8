//! What Fusion's setup hooks and model picker need.

use std::path::Path;

use napi::bindgen_prelude::*;
use napi_derive::napi;
use serde_json::Value;

use crate::hermes::settings_of;
use crate::json::Json;
use crate::promise::{Variables, promise};
use fusion_hermes::blocking::unblock;
use fusion_hermes::doctor::{
    bring_companion_into_gateway, needs_companion_copy, profiles_to_set_up,
};
use fusion_hermes::hermes::setup::{Plan, SetupRequest, lock};
use fusion_hermes::hermes::{Home, Install, Target, find_home};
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
        let target = || Target::resolve(settings.clone(), env.clone(), None);
        let homes = profiles_to_set_up(&settings, &env, home).await;
        let companion = undo || homes.len() > 1 || needs_companion_copy(&target().await?).await;
        let mut left = Vec::new();
        for home in homes {
            let (folder, variables, profile) = (folder.clone(), env.clone(), home.clone());
            left.extend(
                unblock(move || change(&profile, &variables, folder.as_ref(), undo, companion))
                    .await,
            );
            if !undo {
                left.extend(
                    bring_companion_into_gateway(&settings, &env, &home)
                        .await
                        .and_then(std::result::Result::err),
                );
            }
        }
        Ok(left)
    })
}

fn change(
    home: &Home,
    env: &Environment,
    package: &Path,
    undo: bool,
    companion: bool,
) -> Vec<String> {
    let request =
        SetupRequest { package, env, undo, skill: true, companion, workers: undo, shim: None };
    let _lock = match lock(home) {
        Ok(lock) => lock,
        Err(problem) => return vec![format!("{problem}.")],
    };
    let plan = Plan::new(home, &request);
    let failure = plan.apply().err().map(|it| format!("Setup {}.", it.replace('\n', ", ")));
    failure.into_iter().chain(plan.obstacles).collect()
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
