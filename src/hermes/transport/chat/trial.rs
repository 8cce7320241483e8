//! Finds out, before a prompt is given, whether `hermes chat` runs its turns where it loads plugins.
//!
//! The prompt is an argument, so `chat` cannot be made to wait for a proof. A Hermes that loaded the
//! companion and then handed the prompt to another process would be found out too late. An install
//! whose files do not rule that out is therefore started once with no prompt at all, and the
//! companion must see that chat end in its own process.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;

use crate::bridge::{Bridge, Progress, Role};
use crate::hermes::transport::overlay::Overlay;
use crate::hermes::transport::{Setup, companion};
use crate::hermes::{Error, exit};
use crate::process::Deadline;

/// Hermes reads the end of its input at once, so this is only the time that it takes to start.
const LIMIT: Duration = Duration::from_secs(120);
const OUTPUT_LIMIT: usize = 64 << 10;

/// The digests of the installs that have passed.
static PASSED: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

pub async fn prove_turns_stay(setup: &Setup, bridge: &Bridge) -> Result<(), Error> {
    let passed = || PASSED.lock();
    let install = &setup.target.install;
    if install.is_known_release() || passed().contains(&install.digest()) {
        return Ok(());
    }
    let (target, mut overlay) = (&setup.target, Overlay::for_session(setup));
    let (launch, _plugins) =
        companion::bring(target.launch(true), target, &mut overlay, bridge, Role::Follow).await?;
    let launch = overlay.apply(launch);
    let running = launch.args(["chat", "-Q", "--source", "tool", "-t", "todo"]).spawn()?;
    let mut output = running.output("", OUTPUT_LIMIT, &Deadline::after(LIMIT)).await;
    output.child.stop().await;
    match (bridge.progress(), output.end?) {
        (Progress::HoldsAgent, _) => {
            passed().insert(install.digest());
            Ok(())
        }
        (_, status) if !status.success() => {
            Err(exit::explain(status, &output.stdout, &output.stderr))
        }
        _ => Err(companion::absence(bridge)),
    }
}
