//! The check of the shim that `setup --shim` has made a profile's model.

use std::path::Path;

use super::Check;
use crate::hermes::Target;
use crate::hermes::setup::shim_model;
use crate::hermes::setup::shim_plugin::{self, Stored};
use crate::shim::on_demand;

const NAME: &str = "shim";

/// `None` if the profile has another model.
pub async fn check_shim(Target { home, config, .. }: &Target) -> Option<Check> {
    shim_model(config)?;
    let fix = format!("fusion-hermes setup --shim --profile {}", home.profile);
    let stored = match Stored::of(home).and_then(|it| it.ok_or("it has no settings".into())) {
        Ok(stored) => stored,
        Err(problem) => return Some(Check::failed(NAME, problem, fix)),
    };
    let settings = &stored.settings;
    let command = Path::new(settings.text("command").unwrap_or_default());
    let fallback = settings.text("fallbackCommand").map(Path::new);
    let mut programs = settings.launcher.iter().map(AsRef::as_ref).chain([command]).chain(fallback);
    Some(if let Some(gone) = programs.find(|path| path.is_absolute() && !path.exists()) {
        Check::failed(NAME, format!("{} is gone", gone.display()), fix)
    } else if !config.lists("plugins.enabled", shim_plugin::NAME) {
        Check::failed(NAME, "its plugin is not enabled", fix)
    } else if !shim_plugin::is_current(home, settings) || stored.variables.is_none() {
        Check::warning(NAME, "set up by another release or on another machine", fix)
    } else if let Some(port) = settings.port()
        && on_demand::is_held_by_another(&stored, port).await
    {
        let detail = format!("another program holds port {port}, so Hermes is led to another port");
        Check::warning(
            NAME,
            detail,
            format!("end that program or, if this profile is a clone, run {fix}"),
        )
    } else {
        Check::ok(NAME, format!("over {}", command.display()))
    })
}
