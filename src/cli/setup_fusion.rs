//! `fusion-hermes setup --fusion`: puts the plugin into a running Fusion, sets up the profile that
//! its settings name, and runs the doctor.

use std::io::{self, Write};

use serde_json::json;

use super::{INTERRUPTED, Invocation, Outcome, doctor, setup};
use crate::doctor::Doctor;
use crate::fusion::{self, Fusion, Installed};
use crate::hermes::Settings;

/// The port of `fn dashboard` and `fn serve`.
const USUAL_PORT: u16 = 4040;

pub async fn run(args: setup::Args, mut invocation: Invocation) -> Outcome {
    let Invocation { env, package, interrupt, .. } = &mut invocation;
    let connecting = Fusion::connect(args.port.unwrap_or(USUAL_PORT), env);
    let Some(fusion) = interrupt.run_until_cancelled(connecting).await.transpose()? else {
        return Ok(INTERRUPTED);
    };
    // Ctrl-C does not stop the change itself, which would leave Fusion without the settings.
    if args.undo {
        match fusion::restore_bundled(&fusion, package).await? {
            Some(bundled) => report(&bundled)?,
            None => writeln!(io::stdout(), "Fusion does not use this package. Nothing to change.")?,
        }
        return if args.workers || args.shim { setup::run(args, invocation).await } else { Ok(0) };
    }
    let installed = fusion::install(&fusion, package).await?;
    report(&installed)?;

    let mut settings = Settings::resolve(&json!(installed.plugin.settings), env);
    settings.profile = args.profile.clone().or(settings.profile);
    env.set("HERMES_BIN", &settings.binary_path);
    env.set("HERMES_PROFILE", settings.profile.clone().unwrap_or_default());
    let set_up = setup::run(args, invocation.clone()).await;

    let Invocation { env, package, interrupt, .. } = &invocation;
    let doctor = Doctor { settings, env, package, live: false, asks_fusion: false };
    let Some(report) = interrupt.run_until_cancelled(doctor.examine()).await else {
        return Ok(INTERRUPTED);
    };
    writeln!(io::stdout())?;
    report.checks.iter().for_each(|check| doctor::show(check, env));
    Ok(set_up?.max((!report.ok).into()))
}

fn report(Installed { plugin, enabled_in }: &Installed) -> io::Result<()> {
    let mut out = io::stdout();
    writeln!(
        out,
        "Fusion now has {} {}, with the settings that it had.",
        plugin.name, plugin.version
    )?;
    enabled_in.iter().try_for_each(|project| writeln!(out, "  - enabled in {}", project.name))
}
