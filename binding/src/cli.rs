//! The `fusion-hermes` command, for the scripts under `bin`.

use napi::bindgen_prelude::*;
use napi_derive::napi;

use crate::promise::{Cancellation, Variables, promise};
use fusion_hermes::cli::{self, Invocation};

/// What JavaScript ties to SIGINT, for a command that has a use for it other than to end.
#[napi]
#[derive(Default)]
pub struct CtrlC(cli::CtrlC);

#[napi]
impl CtrlC {
    #[napi(constructor, catch_unwind)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether the command has taken it.
    #[napi(catch_unwind)]
    pub fn press(&self) -> bool {
        self.0.press()
    }
}

/// Resolves to the exit code.
#[napi(catch_unwind)]
pub fn run_command<'env>(
    env: &'env Env,
    args: Vec<String>,
    variables: Variables,
    folder: String,
    interrupt: &Cancellation,
    ctrl_c: &CtrlC,
) -> Result<PromiseRaw<'env, u8>> {
    let invocation = Invocation {
        env: variables.into(),
        package: folder.into(),
        interrupt: interrupt.token(),
        ctrl_c: ctrl_c.0.clone(),
    };
    promise(env, async move { Ok(cli::run(args, invocation).await) })
}
