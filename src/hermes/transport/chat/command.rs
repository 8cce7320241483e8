//! Puts together the `hermes chat` of one turn: its arguments, variables and temporary files.

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use tempfile::NamedTempFile;

use super::args::{self, arguments, fits_an_argument};
use crate::bridge::Role;
use crate::hermes::profile::keys;
use crate::hermes::profile::target::SYSTEM_PROMPT;
use crate::hermes::transport::companion::{self, Plugins};
use crate::hermes::transport::overlay::Overlay;
use crate::hermes::transport::{Setup, Tools, Turn};
use crate::hermes::{Error, Event, Image, with_instructions};
use crate::process::{Launch, fits_a_variable, temporary};

pub struct Command {
    pub launch: Launch,
    /// What to write to its stdin.
    pub input: String,
    pub files: TemporaryFiles,
}

/// They must last as long as the process.
pub struct TemporaryFiles {
    _overlay: Overlay,
    _plugins: Plugins,
    _image: Option<NamedTempFile>,
}

impl Command {
    pub async fn for_turn(setup: &Setup, turn: &Turn<'_>) -> Result<Self, Error> {
        let (mut launch, input) = with_prompt(setup, turn)?;
        if setup.features.stream_json {
            launch = launch.args(["--format", "stream-json"]);
        }

        if let Some(toolsets) = toolsets(setup) {
            launch = launch.args(["-t", &toolsets]);
        }
        let mut overlay = Overlay::for_session(setup);
        launch = without_approvals(launch, setup, &mut overlay);
        let mut plugins = Plugins::default();
        if let Some(bridge) = &setup.bridge {
            launch = launch.args(["-s", companion::PROOF_SKILL]);
            (launch, plugins) =
                companion::bring(launch, &setup.target, &mut overlay, bridge, Role::Follow).await?;
        } else if !overlay.fill(keys::DISABLED, ["clarify"]) {
            // Only the companion can take this tool away, and it would wait for a keyboard.
            overlay.fill("clarify.timeout", 1);
        }

        let image = turn.prompt.images.first().map(save_image).transpose()?;
        if let Some(image) = &image {
            launch = launch.args(["--image".as_ref(), image.path().as_os_str()]);
        }
        if turn.prompt.images.len() > 1 {
            let warning = "`hermes chat` takes one image a turn; the others were left out";
            (turn.emit)(Event::Warning(warning.into()));
        }
        let launch = overlay.apply(launch);
        let files = TemporaryFiles { _overlay: overlay, _plugins: plugins, _image: image };
        Ok(Self { launch, input, files })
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

/// The value of `-t`, if the session is not to have the profile's usual toolsets.
fn toolsets(setup: &Setup) -> Option<String> {
    let wanted: &[&str] = match (setup.tools, &setup.bridge) {
        (Tools::All, _) => return None,
        // These sets also hold tools that write, and the companion refuses those.
        (Tools::Reading, Some(_)) => &["file", "skills", "web"],
        (Tools::Reading, None) => &["file"],
        (Tools::None, _) => &[],
    };
    let chosen = wanted.iter().copied().filter(|name| keys::is_chosen(&setup.target.config, name));
    // An empty list would mean the usual toolsets, so the host's is always named.
    Some(chosen.chain([crate::hermes::companion::NAME]).collect::<Vec<_>>().join(","))
}

/// Makes Hermes refuse a dangerous command at once, instead of after a minute.
fn without_approvals(launch: Launch, setup: &Setup, overlay: &mut Overlay) -> Launch {
    // Releases from before the overlay read the answer from stdin, and refuse at its end.
    let waits = setup.features.overlay;
    if setup.target.settings.yolo || !waits || overlay.fill("approvals.timeout", 0) {
        launch
    } else {
        // The question then goes to a queue that nobody reads. It holds `execute_code` back too.
        launch.env("HERMES_EXEC_ASK", "1")
    }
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
    temporary()
        .suffix(&suffix)
        .tempfile()
        .and_then(|mut file| file.write_all(&bytes).map(|()| file))
        .map_err(|error| problem(&error))
}
