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
use super::shim_plugin::{self, NAME, Settings, Stored, Variables};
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
    if shim_plugin::is_taken(home) {
        return Err(format!(
            "{} is another plugin. Rename it.",
            shim_plugin::folder(home).display()
        ));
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
    let (earlier, earlier_variables) =
        Stored::of(home)?.map(|it| (it.settings, it.variables)).unzip();
    let mut settings = settings(earlier.clone(), request, choice);
    // A mere repair leaves the address alone, since sessions may be running.
    let others = request.shim.map(|_| ports_of_other_profiles(home, request)).unwrap_or_default();
    settle_address(&mut settings, ours, &others)?;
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
        earlier.as_ref().is_some_and(|earlier| earlier.text("profile") == settings.text("profile"));
    if ours.is_none() || !is_same_cli || choice.model.is_some() {
        model.insert(
            "default".into(),
            json!(choice.model.as_ref().unwrap_or(&choice.default_model)),
        );
        model.insert("supports_vision".into(), choice.has_vision.into());
    }

    let variables = choice
        .variables
        .clone()
        .map(|variables| Variables { version: shim_plugin::VERSION, variables });
    let variables = variables.filter(|new| earlier_variables.flatten().as_ref() != Some(new));
    let is_current =
        earlier.as_ref() == Some(&settings) && shim_plugin::is_current(home, &settings);
    if !is_current || variables.is_some() {
        plan.changes.push(Change::InstallShim { home, settings, variables });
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

/// Mends a shim that is the profile's model, after Node, the CLI or this package has moved or
/// changed. Which CLI answers, and who pays, stay as they are.
pub(super) fn repair<'a>(
    plan: &mut Plan<'a>,
    home: &'a Home,
    config: &Config,
    request: &SetupRequest,
) -> Result<Vec<Edit>, String> {
    if our_model(config).is_none() {
        return Ok(Vec::new());
    }
    let ask = |problem: &str| format!("The shim {problem}. Run `fusion-hermes setup --shim`.");
    let Stored { settings, variables, .. } =
        Stored::of(home)?.ok_or_else(|| ask("has no settings"))?;
    plan.notes.extend(variables.is_none().then(|| ask("has kept none of your variables")));
    let find = |name| request.env.which(name).ok_or_else(|| ask(&format!("cannot find `{name}`")));
    let choice = ShimChoice {
        command: find(settings.program("command").ok_or_else(|| ask("names no CLI"))?)?,
        fallback_command: settings.program("fallbackCommand").map(find).transpose()?,
        ..ShimChoice::default()
    };
    add(plan, home, config, request, &choice)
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

pub fn our_model(config: &Config) -> Option<&Map<String, Value>> {
    let is_ours = config.text("model.provider") == Some("custom")
        && config.text("model.base_url")?.starts_with("http://127.0.0.1:")
        && config.text("model.api_key")?.starts_with(KEY_PREFIX);
    config.get(MODEL).as_object().filter(|_| is_ours)
}

fn model_entry(model: &Map<String, Value>) -> Entry {
    Entry { path: &[], member: Member::Pair(MODEL, model.clone().into()) }
}

/// The user's options stay.
fn settings(earlier: Option<Settings>, request: &SetupRequest, choice: &ShimChoice) -> Settings {
    let mut settings = earlier.unwrap_or_else(|| Settings {
        version: shim_plugin::VERSION,
        launcher: Default::default(),
        idle_seconds: shim_plugin::IDLE_SECONDS,
        shared_variables: Vec::new(),
        options: Map::new(),
    });
    settings.launcher = request.launcher(&settings.launcher[0]);
    let chosen = [
        ("command", Some(choice.command.to_string_lossy())),
        ("profile", choice.profile.map(Into::into)),
        ("fallbackCommand", choice.fallback_command.as_ref().map(|path| path.to_string_lossy())),
    ];
    let chosen = chosen.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
    settings.options.extend(chosen);
    settings
}

/// Gives `settings` a port and a key. They stay what they were, in the settings or else in `model`,
/// unless another profile has that port, as the source of a clone has.
fn settle_address(
    settings: &mut Settings,
    model: Option<&Map<String, Value>>,
    others: &[u16],
) -> Result<(), String> {
    let in_model = |key: &str| model?.get(key)?.as_str();
    let url = in_model("base_url").and_then(|url| reqwest::Url::parse(url).ok());
    let key = settings.text("apiKey").or(in_model("api_key")).map(String::from);
    let (port, key) = match settings.port().or(url.and_then(|url| url.port())) {
        Some(port) if !others.contains(&port) => (port, key),
        _ => (free_port(others).ok_or("No port of 127.0.0.1 is free.")?, None),
    };
    let key = key.unwrap_or_else(|| format!("{KEY_PREFIX}{}", uuid::Uuid::new_v4().simple()));
    settings.options.extend([("port".into(), port.into()), ("apiKey".into(), key.into())]);
    Ok(())
}

fn ports_of_other_profiles(home: &Home, request: &SetupRequest) -> Vec<u16> {
    let own = home.folder.canonicalize().ok();
    let others =
        Home::all(request.env).into_iter().filter(|it| it.folder.canonicalize().ok() != own);
    others.filter_map(|other| Stored::of(&other).ok()??.settings.port()).collect()
}

/// Chosen at random, since a program that usually holds a port may not be running now.
fn free_port(taken: &[u16]) -> Option<u16> {
    let [high, low, ..] = uuid::Uuid::new_v4().into_bytes();
    let start = usize::from(u16::from_be_bytes([high, low]));
    let mut ports = PORTS.cycle().skip(start).take(PORTS.len());
    ports.find(|port| {
        !taken.contains(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok()
    })
}
