//! Puts together the `hermes chat` of one turn: its arguments, variables and temporary files.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use tempfile::NamedTempFile;

use super::args::{self, arguments, fits_a_variable, fits_an_argument};
use super::unattended;
use crate::hermes::profile::keys;
use crate::hermes::profile::target::{SYSTEM_PROMPT, WRITE_ROOT};
use crate::hermes::transport::overlay::Overlay;
use crate::hermes::transport::{Setup, Tools, Turn, side_jobs};
use crate::hermes::{EFFORT_WARNING, Error, Event, Image, Sink, companion, with_instructions};
use crate::process::Launch;

pub struct Command {
    pub launch: Launch,
    /// What to write to its stdin.
    pub input: String,
    pub files: TemporaryFiles,
}

/// They must last as long as the process.
pub struct TemporaryFiles {
    _overlay: Overlay,
    _image: Option<NamedTempFile>,
}

impl Command {
    pub async fn for_turn(setup: &Setup, turn: &Turn<'_>) -> Result<Self, Error> {
        let Setup { target, features, tools, .. } = setup;
        let warn = |text: &str| (turn.emit)(Event::Warning(text.into()));
        let (mut launch, input) = with_prompt(setup, turn)?;
        if features.stream_json {
            launch = launch.args(["--format", "stream-json"]);
        }

        let mut overlay = Overlay::new(target, *features);
        side_jobs::switch_off(setup, &mut overlay, Overlay::fill);
        let toolsets = match tools {
            Tools::All => unattended::toolsets_without_clarify(target, &mut overlay).await?,
            Tools::Reading => Some(reading_toolsets(setup, turn.emit)),
            Tools::None => Some(Vec::new()),
        };
        if let Some(toolsets) = toolsets {
            // An empty list would mean the usual ones. No toolset is called "none".
            let names = if toolsets.is_empty() { "none".into() } else { toolsets.join(",") };
            launch = launch.args(["-t", &names]);
        }
        launch = unattended::without_approvals(launch, setup, &mut overlay);
        let effort = setup.effort.as_deref();
        if effort.is_some_and(|effort| !overlay.fill("agent.reasoning_effort", effort)) {
            warn(EFFORT_WARNING);
        }
        if let Some(bridge) = setup.companion() {
            launch = launch.env(companion::VARIABLE, bridge.invite(None));
            launch = launch.args(["-s", companion::PROOF_SKILL]);
        }

        let image = turn.prompt.images.first().map(save_image).transpose()?;
        if let Some(image) = &image {
            launch = launch.args(["--image".as_ref(), image.path().as_os_str()]);
        }
        if turn.prompt.images.len() > 1 {
            warn("`hermes chat` takes one image a turn; the others were left out");
        }
        let launch = overlay.apply(launch);
        Ok(Self { launch, input, files: TemporaryFiles { _overlay: overlay, _image: image } })
    }
}

/// Hermes with the prompt and the instructions, and what of them goes through stdin.
fn with_prompt(setup: &Setup, turn: &Turn<'_>) -> Result<(Launch, String), Error> {
    let Setup { target, features, resume, tools, source, .. } = setup;
    let mut launch = target.launch(*tools != Tools::All);
    let mut text = Cow::from(&turn.prompt.text);
    if text.trim().is_empty() {
        return Err(Error::EmptyPrompt);
    }
    if !turn.instructions.is_empty() {
        let system = target.after_own(SYSTEM_PROMPT, "agent.system_prompt", turn.instructions);
        if fits_a_variable(&system) && target.takes_system_prompt() {
            launch = launch.env(SYSTEM_PROMPT, system);
        } else {
            text = with_instructions(turn.instructions, &text).into();
        }
    }

    let (text, program) = (args::kept_as_text(&text), &target.install.program);
    let resume = resume.as_ref().map(|resume| resume.id.as_str());
    if fits_an_argument(&text, program) {
        Ok((launch.args(arguments(Some(&text), &target.settings, resume, source)), String::new()))
    } else if features.query_file {
        Ok((
            launch.args(arguments(None, &target.settings, resume, source)).piped_stdin(),
            text.into(),
        ))
    } else {
        Err(Error::PromptTooLong { bytes: text.len(), limit: args::argument_limit(program) })
    }
}

/// Hermes's reading tools come in one set with its writing tools. They are offered only where
/// something is sure to stop the latter, and only if the profile has them.
fn reading_toolsets(setup: &Setup, emit: Sink<'_>) -> Vec<String> {
    let config = &setup.target.config;
    let names: &[&str] = if setup.companion().is_some() {
        &["file", "skills", "web"]
    } else if config.overrides(WRITE_ROOT) {
        emit(Event::Warning(format!(
            "this read-only session cannot read files either: the profile's .env sets \
             {WRITE_ROOT}, so its file tools could write. Run `fusion-hermes setup`"
        )));
        &["todo"]
    } else {
        &["file"]
    };
    let chosen = names.iter().copied().filter(|name| keys::is_chosen(config, name));
    chosen.chain(setup.companion().map(|_| companion::NAME)).map(Into::into).collect()
}

fn save_image(image: &Image) -> Result<NamedTempFile, Error> {
    let problem = |cause: &dyn std::fmt::Display| {
        Error::InvalidInput(format!("an image could not be handed to Hermes: {cause}"))
    };
    let bytes =
        base64::prelude::BASE64_STANDARD.decode(&image.data).map_err(|error| problem(&error))?;
    let kind = image.mime_type.strip_prefix("image/");
    let kind = kind.filter(|kind| kind.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let suffix = format!(".{}", kind.unwrap_or("png"));
    tempfile::Builder::new()
        .prefix("fusion-hermes-")
        .suffix(&suffix)
        .tempfile()
        .and_then(|mut file| file.write_all(&bytes).map(|()| file))
        .map_err(|error| problem(&error))
}
