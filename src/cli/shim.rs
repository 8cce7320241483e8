//! `fusion-hermes shim`.

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, _: Invocation) -> Outcome {
    Err("`shim` is not available yet".into())
}
