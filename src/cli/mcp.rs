//! `fusion-hermes mcp`.

use super::{Invocation, Outcome};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(_: Args, _: Invocation) -> Outcome {
    Err("`mcp` is not available yet".into())
}
