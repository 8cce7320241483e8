//! Makes the shim a profile's model, with a plugin that starts it.
//!
//! The provider is the plain `custom` one. Hermes stores every named provider under that name, and
//! could then not find the endpoint again when it loads a session.

use std::net::{Ipv4Addr, TcpListener};

use serde_json::{Map, Value, json};

use super::config_edit::{Entry, Member};
use super::edits::Edit;
use super::files;
use super::plan::{Change, Plan, SetupRequest, ShimChoice};
use super::shim_plugin::{self, NAME, Settings};
use crate::hermes::{Config, Home};

const MODEL: &str = "model";
/// The user's own `model` waits under this key, with its comments, for the undoing.
const EARLIER_MODEL: &str = "model_before_shim";
/// How the shim's key begins, by which setup knows its own `model`.
pub(super) const KEY_PREFIX: &str = "hermes-shim-key-";
/// Below the ports that systems lend to outgoing connections.
const PORTS: std::ops::Range<u16> = 20_000..30_000;
const PLUGIN: Entry = Entry { path: &["plugins", "enabled"], member: Member::Item(NAME) };

/// Plans the plugin's files, and gives the edits of `config.yaml`.
pub(super) fn add<'a>(
    plan: &mut Plan<'a>,
    home: &'a Home,
    config: &Config,
    request: &SetupRequest,
    choice: &ShimChoice,
) -> Result<Vec<Edit>, String> {
    let (folder, path) = (shim_plugin::folder(home), shim_plugin::settings_path(home));
    if folder.symlink_metadata().is_ok() && !files::is_ours(&folder) {
        return Err(format!("{} is another plugin. Rename it.", folder.display()));
    }
    if config.lists("plugins.disabled", NAME) {
        return Err(format!("`plugins.disabled` in config.yaml lists {NAME}. Take it out."));
    }
    let ours = our_model(config);
    if ours.is_none() && !config.get(EARLIER_MODEL).is_null() && !config.get(MODEL).is_null() {
        return Err(format!(
            "config.yaml has a `{MODEL}` of yours and a `{EARLIER_MODEL}`. Take one out."
        ));
    }
    let earlier = path.exists().then(|| Settings::read(&path)).transpose()?;
    let settings = settings(earlier.clone(), home, config, request, choice)?;
    let option =
        |settings: &Settings, name: &str| settings.options.get(name).cloned().unwrap_or_default();

    let mut model = ours.cloned().unwrap_or_default();
    let base_url = format!("http://127.0.0.1:{}/v1", option(&settings, "port"));
    let endpoint = [
        ("provider", json!("custom")),
        ("base_url", json!(base_url)),
        ("api_key", option(&settings, "apiKey")),
    ];
    model.extend(endpoint.map(|(key, value)| (key.into(), value)));
    // The model that the user has since chosen in Hermes stays, as long as the CLI does.
    let is_same_cli =
        earlier.as_ref().is_some_and(|earlier| option(earlier, "profile") == choice.profile);
    if ours.is_none() || !is_same_cli || choice.model.is_some() {
        model.insert(
            "default".into(),
            json!(choice.model.as_ref().unwrap_or(&choice.default_model)),
        );
        model.insert("supports_vision".into(), choice.has_vision.into());
    }

    if earlier.as_ref() != Some(&settings) || !shim_plugin::is_current(home) {
        plan.changes.push(Change::InstallShim { home, settings, command: choice.command.clone() });
    }
    let make_room = match ours {
        Some(old) => (*old != model).then(|| Edit::Remove(model_entry(old))),
        None => Some(Edit::Rename(MODEL, EARLIER_MODEL)),
    };
    Ok([Edit::Add(PLUGIN)]
        .into_iter()
        .chain(make_room)
        .chain([Edit::Add(model_entry(&model))])
        .collect())
}

/// Plans the removal of the plugin's files, and gives the edits that are to be taken back.
pub(super) fn remove<'a>(plan: &mut Plan<'a>, home: &'a Home, config: &Config) -> Vec<Edit> {
    let mut edits = Vec::new();
    if files::is_ours(&shim_plugin::folder(home)) {
        plan.changes.push(Change::RemoveShim(home));
        edits.push(Edit::Add(PLUGIN));
    }
    if let Some(model) = our_model(config) {
        edits.extend([Edit::Rename(MODEL, EARLIER_MODEL), Edit::Add(model_entry(model))]);
    } else if !config.get(EARLIER_MODEL).is_null() {
        plan.notes.push(format!(
            "`{MODEL}` is no longer the shim. It stays, and so does `{EARLIER_MODEL}`."
        ));
    }
    edits
}

fn our_model(config: &Config) -> Option<&Map<String, Value>> {
    let is_ours = config.text("model.provider") == Some("custom")
        && config.text("model.base_url")?.starts_with("http://127.0.0.1:")
        && config.text("model.api_key")?.starts_with(KEY_PREFIX);
    config.get(MODEL).as_object().filter(|_| is_ours)
}

fn model_entry(model: &Map<String, Value>) -> Entry {
    Entry { path: &[], member: Member::Pair(MODEL, model.clone().into()) }
}

/// The port and the key stay, since Hermes's stored sessions name them. So do the user's options.
fn settings(
    earlier: Option<Settings>,
    home: &Home,
    config: &Config,
    request: &SetupRequest,
    choice: &ShimChoice,
) -> Result<Settings, String> {
    let (idle_seconds, mut options) = earlier
        .map_or((shim_plugin::IDLE_SECONDS, Map::new()), |earlier| {
            (earlier.idle_seconds, earlier.options)
        });
    if !options.contains_key("port") {
        options.insert("port".into(), free_port().ok_or("No port of 127.0.0.1 is free.")?.into());
    }
    options
        .entry("apiKey")
        .or_insert(format!("{KEY_PREFIX}{}", uuid::Uuid::new_v4().simple()).into());
    options
        .entry("cachePath")
        .or_insert(shim_plugin::folder(home).join(shim_plugin::CACHE).to_string_lossy().into());
    options.insert("command".into(), choice.command.to_string_lossy().into());
    options.insert("profile".into(), choice.profile.as_str().into());
    if let Some(fallback) = &choice.fallback_command {
        options.insert("fallbackCommand".into(), fallback.to_string_lossy().into());
    }
    let shared = config.variables().filter(|name| request.env.get(name).is_some());
    Ok(Settings {
        version: shim_plugin::VERSION,
        launcher: request.launcher(),
        idle_seconds,
        shared_variables: shared.map(String::from).collect(),
        options,
    })
}

/// Chosen at random, since the shims of other profiles are most likely not running now.
fn free_port() -> Option<u16> {
    let [high, low, ..] = uuid::Uuid::new_v4().into_bytes();
    let start = usize::from(u16::from_be_bytes([high, low]));
    let mut ports = PORTS.cycle().skip(start).take(PORTS.len());
    ports.find(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
}
