//! The `chat` transport: one `hermes chat -q` for each turn.

mod args;
mod output;
mod run;
#[cfg(test)]
mod tests;
mod unattended;
mod verdict;

use std::borrow::Cow;
use std::io::Write;

use base64::Engine;
use tempfile::{NamedTempFile, TempDir};

pub use args::{argument_limit, arguments, fits_an_argument};
pub use output::{Parsed, parse, strip_ansi};
pub use run::{Run, WindDown};
pub(super) use verdict::failure;
pub use verdict::{Evidence, judge};

use super::overlay::Overlay;
use super::store::Mark;
use super::target::WRITE_ROOT;
use super::{Cause, Error, Event, Image, Prompt, REPLY_LIMIT, Sink, Target, companion};
use crate::process::{Deadline, Launch};
use run::Witness;

const SYSTEM_PROMPT: &str = "HERMES_EPHEMERAL_SYSTEM_PROMPT";

/// One run of `hermes chat`.
pub struct Turn<'a> {
    pub target: &'a Target,
    pub prompt: &'a Prompt,
    pub resume: Option<&'a str>,
    /// Joins Hermes's own system prompt, for this run only.
    pub instructions: &'a str,
    pub tools: Tools,
    /// How hard the model should think.
    pub effort: Option<&'a str>,
    pub companion: Option<companion::Link<'a>>,
}

/// Which of Hermes's tools the model gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tools {
    All,
    Reading,
    None,
}

/// Files that must last as long as the process.
type Props = (Option<TempDir>, Option<NamedTempFile>);

impl<'a> Turn<'a> {
    pub fn plain(target: &'a Target, prompt: &'a Prompt, resume: Option<&'a str>) -> Self {
        Self {
            target,
            prompt,
            resume,
            instructions: "",
            tools: Tools::All,
            effort: None,
            companion: None,
        }
    }

    /// Reports the session id, the tool calls and the usage, even of a turn that fails.
    pub async fn run(&self, emit: Sink<'_>, deadline: &Deadline) -> Result<Run, Error> {
        let store = self.target.store();
        let before = match self.resume {
            Some(id) => store.mark(id).await,
            None => Some(Mark::default()),
        };
        if before.is_none() && store.is_broken().await {
            // Hermes would go on without its history, and not say so.
            let words = format!("{} cannot be read; is the disk full?", store.path().display());
            return Err(Error::failed(Cause::SessionLost, None, &words));
        }
        let (launch, input, props) = deadline.run(self.prepare(emit, deadline)).await??;
        let process = launch.spawn()?.watch(&input, REPLY_LIMIT);
        Run::follow(process, props, Witness { store, before }, emit, deadline).await
    }

    async fn prepare(
        &self,
        emit: Sink<'_>,
        deadline: &Deadline,
    ) -> Result<(Launch, String, Props), Error> {
        let Self { target, resume, .. } = *self;
        let program = &target.install.program;
        let mut launch = target.launch(self.tools != Tools::All);
        let mut text = Cow::from(&self.prompt.text);
        if text.trim().is_empty() {
            return Err(Error::EmptyPrompt);
        }

        if !self.instructions.is_empty() {
            let system = target.after_own(SYSTEM_PROMPT, "agent.system_prompt", self.instructions);
            if fits_a_variable(&system) && !target.config.overrides(SYSTEM_PROMPT) {
                launch = launch.env(SYSTEM_PROMPT, system);
            } else {
                text = super::turn::with_instructions(self.instructions, &text).into();
            }
        }

        let text = args::kept_as_text(&text);
        let mut input = String::new();
        if fits_an_argument(&text, program) {
            launch = launch.args(arguments(Some(&text), &target.settings, resume));
        } else if target.install.features(&target.env, deadline).await?.query_file {
            launch = launch.args(arguments(None, &target.settings, resume)).piped_stdin();
            input = text.into_owned();
        } else {
            return Err(Error::PromptTooLong {
                bytes: text.len(),
                limit: args::argument_limit(program),
            });
        }

        let mut overlay = Overlay::new(target);
        let toolsets = match self.tools {
            Tools::All => {
                unattended::toolsets_without_clarify(target, &mut overlay, deadline).await?
            }
            Tools::Reading => Some(self.reading_toolsets(emit, deadline).await?),
            // No toolset has this name.
            Tools::None => Some(vec!["none".into()]),
        };
        if let Some(toolsets) = toolsets {
            launch = launch.args(["-t", &toolsets.join(",")]);
        }
        launch = unattended::without_approvals(launch, target, &mut overlay);
        if self.effort.is_some_and(|effort| !overlay.fill("agent.reasoning_effort", effort)) {
            emit(Event::Warning(super::turn::EFFORT_WARNING.into()));
        }
        if let Some(link) = self.companion {
            launch = link.connect(launch);
            if link.must_load {
                launch = launch.args(["-s", companion::PROOF_SKILL]);
            }
        }

        let image = self.prompt.images.first().map(save_image).transpose()?;
        if let Some(image) = &image {
            launch = launch.args(["--image".as_ref(), image.path().as_os_str()]);
        }
        if self.prompt.images.len() > 1 {
            emit(Event::Warning(
                "`hermes chat` takes one image a turn; the others were left out".into(),
            ));
        }
        let (launch, overlay) = overlay.apply(launch);
        Ok((launch, input, (overlay, image)))
    }

    /// Hermes's reading tools come in one set with its writing tools. They are offered only where
    /// something is sure to stop the latter.
    async fn reading_toolsets(
        &self,
        emit: Sink<'_>,
        deadline: &Deadline,
    ) -> Result<Vec<String>, Error> {
        let Target { install, env, config, .. } = self.target;
        let names: &[&str] = if self.companion.is_some_and(|link| link.must_load) {
            &["file", "skills", "web", companion::NAME]
        } else if install.features(env, deadline).await?.gateway || config.overrides(WRITE_ROOT) {
            emit(Event::Warning(format!(
                "this read-only session cannot read files either: {WRITE_ROOT} does not reach this \
                 Hermes, so its file tools could write"
            )));
            &["todo"]
        } else {
            &["file"]
        };
        Ok(names.iter().map(|name| (*name).into()).collect())
    }
}

pub fn fits_a_variable(text: &str) -> bool {
    text.len() <= if cfg!(windows) { 32_000 } else { 131_000 } && !text.contains('\0')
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
