//! Turns the model that Fusion has chosen for a session into settings.
//!
//! Under the provider `hermes`, a model id is `PROFILE`, `PROFILE/MODEL`, or else a model for the
//! active profile.

use serde::Deserialize;
use ts_rs::TS;

use super::Options;
use crate::hermes::{Home, Settings, find_home};
use crate::process::Environment;

/// The provider under which Fusion lists Hermes's profiles as models.
const HERMES: &str = "hermes";

/// A model as Fusion names it.
#[derive(Default, Deserialize, TS)]
#[ts(rename = "ModelChoice", optional_fields)]
pub struct Choice {
    pub provider: Option<String>,
    pub id: Option<String>,
    pub effort: Option<String>,
}

/// What a choice asks of Hermes.
#[derive(Clone, Copy)]
enum Meaning<'a> {
    /// A profile, with its own model or the one that is named.
    Profile(&'a str, Option<&'a str>),
    /// A model for the active profile.
    Model(&'a str),
    /// A provider other than `hermes`, and its model.
    Foreign(&'a str, &'a str),
}

/// The settings for a session's first model, and those for its fallback if they differ.
pub async fn resolve(settings: Settings, options: &Options) -> (Settings, Option<Settings>) {
    let first = options.model.meaning(&settings, &options.env).await;
    let second = options.fallback.meaning(&settings, &options.env).await;
    apply(&settings, first, second)
}

impl Choice {
    async fn meaning(&self, settings: &Settings, env: &Environment) -> Option<Meaning<'_>> {
        let (provider, id) = (self.provider.as_deref()?.trim(), self.id.as_deref()?.trim());
        if provider.is_empty() || id.is_empty() {
            return None;
        }
        if provider != HERMES {
            return Some(Meaning::Foreign(provider, id));
        }
        let (head, model) = id.split_once('/').unwrap_or((id, ""));
        Some(if is_profile(head, settings, env).await {
            Meaning::Profile(head, Some(model).filter(|model| !model.is_empty()))
        } else {
            Meaning::Model(id)
        })
    }
}

async fn is_profile(name: &str, settings: &Settings, env: &Environment) -> bool {
    let exists = |env: &Environment| {
        !name.is_empty() && Home::named(Some(name), env).is_ok_and(|home| home.is_usable())
    };
    let mut env = env.clone();
    // The program may be a wrapper that keeps its profiles elsewhere, which only it can tell.
    exists(&env) || find_home(settings, &mut env).await.is_ok() && exists(&env)
}

fn apply(
    settings: &Settings,
    first: Option<Meaning<'_>>,
    second: Option<Meaning<'_>>,
) -> (Settings, Option<Settings>) {
    let mut primary = settings.clone();
    match first {
        Some(Meaning::Profile(profile, model)) => {
            primary.profile = Some(profile.into());
            primary.model = model.map(Into::into).or(primary.model);
        }
        Some(Meaning::Model(model)) => primary.model = Some(model.into()),
        // That is Fusion's own default, which a runtime hint leaves in place.
        Some(Meaning::Foreign(..)) | None => {}
    }

    let mut fallback = settings.clone();
    match second {
        Some(Meaning::Profile(profile, model)) => {
            // Another profile brings its own provider and model.
            if primary.profile.as_deref() != Some(profile) {
                (fallback.provider, fallback.model) = (None, None);
            }
            fallback.profile = Some(profile.into());
            fallback.model = model.map(Into::into).or(fallback.model);
        }
        Some(Meaning::Model(model)) => fallback.model = Some(model.into()),
        Some(Meaning::Foreign(provider, model)) => {
            fallback.profile.clone_from(&primary.profile);
            (fallback.provider, fallback.model) = (Some(provider.into()), Some(model.into()));
        }
        None => return (primary, None),
    }
    let fallback = (fallback != primary).then_some(fallback);
    (primary, fallback)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each model as `PROFILE PROVIDER MODEL`, where only the profile `work` has been made.
    async fn resolved(first: &str, second: &str) -> (String, Option<String>) {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(home.path().join("profiles/work")).unwrap();
        let choice = |text: &str| {
            let (provider, id) = text.split_once(' ').unwrap_or_default();
            json!({ "provider": provider, "id": id })
        };
        let env = json!({ "HERMES_HOME": home.path() });
        let options = json!({ "env": env, "model": choice(first), "fallback": choice(second) });
        let options = Options::deserialize(options).unwrap();
        let card = json!({ "binaryPath": home.path().join("none"), "provider": "p", "model": "m" });
        let (primary, fallback) = resolve(Settings::resolve(&card, &options.env), &options).await;
        let show = |Settings { profile, provider, model, .. }| {
            [profile, provider, model].map(|part| part.unwrap_or("-".into())).join(" ")
        };
        (show(primary), fallback.map(show))
    }

    #[tokio::test]
    async fn an_id_is_a_profile_or_a_profiles_model_or_else_a_model() {
        let cases = [
            ("hermes default", "default p m"),
            ("hermes Work", "Work p m"),
            ("hermes work/", "work p m"),
            ("hermes work/openai/gpt-5", "work p openai/gpt-5"),
            ("hermes openai/gpt-5", "- p openai/gpt-5"),
            ("hermes llama3:8b", "- p llama3:8b"),
            ("hermes /models/a.gguf", "- p /models/a.gguf"),
            ("hermes ../work", "- p ../work"),
            ("anthropic work", "- p m"),
        ];
        for (choice, settings) in cases {
            assert_eq!(resolved(choice, "").await, (settings.into(), None), "{choice}");
        }
    }

    #[tokio::test]
    async fn a_fallback_is_read_in_the_same_way_and_must_differ() {
        let cases = [
            ("hermes work", "hermes work", None),
            ("hermes work", "hermes default", Some("default - -")),
            ("hermes work", "hermes default/small", Some("default - small")),
            ("hermes work/big", "hermes work", Some("work p m")),
            ("hermes work/big", "hermes small", Some("- p small")),
            ("hermes work", "nous small", Some("work nous small")),
        ];
        for (first, second, fallback) in cases {
            assert_eq!(resolved(first, second).await.1.as_deref(), fallback, "{first}, {second}");
        }
    }
}
