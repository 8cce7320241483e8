//! What `setup` does beyond writing files, for a Hermes whose turns run in a gateway.

use super::PATIENCE;
use crate::hermes::setup::companion;
use crate::hermes::transport::gateway::companion::{self as in_gateway, Presence};
use crate::hermes::{Home, Settings, Target};
use crate::process::{Deadline, Environment};

/// The profile `home` in the Hermes of these settings, if that has a gateway.
async fn target(settings: &Settings, env: &Environment, home: &Home) -> Option<Target> {
    let mut settings = settings.clone();
    settings.profile = Some(home.profile.clone());
    let target = Target::resolve(settings, env.clone(), None).await.ok()?;
    let features = target.install.features(&target.env, &Deadline::after(PATIENCE)).await.ok()?;
    (features.gateway && home.is_usable()).then_some(target)
}

/// The profiles to set up when the user has named none. A gateway loads the companion only from
/// the profile of a session, and Fusion may choose any profile as a model.
pub async fn profiles_to_set_up(settings: &Settings, env: &Environment, active: Home) -> Vec<Home> {
    match target(settings, env, &active).await {
        Some(_) => Home::all(env),
        None => vec![active],
    }
}

/// Has the profile's running gateway load the companion, and says whether it answers there.
/// `None` for a Hermes without a gateway. An error is what the user has to do.
pub async fn bring_companion_into_gateway(
    settings: &Settings,
    env: &Environment,
    home: &Home,
) -> Option<Result<&'static str, String>> {
    let target = target(settings, env, home).await?;
    let presence = match companion::prepare(&target).await {
        Ok(()) => in_gateway::take_up(&target).await.map_err(|error| error.to_string()),
        Err(reason) => Err(reason),
    };
    Some(presence.map(describe))
}

pub(super) fn describe(presence: Presence) -> &'static str {
    match presence {
        Presence::NoGateway => "will load when the gateway starts",
        Presence::Answers { .. } => "answers in the running gateway",
    }
}
