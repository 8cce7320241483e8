//! The `fusion-hermes` command, for the scripts under `bin`.

use napi::bindgen_prelude::*;
use napi_derive::napi;

use crate::promise::{Cancellation, Variables, promise};
use fusion_hermes::cli::{self, Invocation};

/// Resolves to the exit code.
#[napi(catch_unwind)]
pub fn run_command<'env>(
    env: &'env Env,
    args: Vec<String>,
    variables: Variables,
    folder: String,
    interrupt: &Cancellation,
) -> Result<PromiseRaw<'env, u8>> {
    let invocation =
        Invocation { env: variables.into(), package: folder.into(), interrupt: interrupt.token() };
    promise(env, async move { Ok(cli::run(args, invocation).await) })
}
