//! The `chat` transport: one `hermes chat -q` for each turn.

mod args;
mod output;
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
pub(super) use verdict::failure;
#[cfg(fuzzing)]
pub use verdict::{Evidence, judge};

use super::overlay::Overlay;
use super::store::Mark;
use super::target::WRITE_ROOT;
use super::{Cause, Error, Event, Image, Prompt, REPLY_LIMIT, Reply, Sink, Target, companion};
use crate::process::{Deadline, Exit, Launch, Output};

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

/// A run that has ended, whose reply is yet to be told from the rest.
pub struct Run {
    exit: Exit,
    stdout: String,
    stderr: String,
    record: Option<super::store::Record>,
    has_id: bool,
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
        let (launch, input, _props) = deadline.run(self.prepare(emit, deadline)).await??;
        let Output { end, stdout, stdout_is_cut, stderr, child } =
            launch.spawn()?.output(&input, REPLY_LIMIT, deadline).await;
        if stderr.starts_with("Session: ") {
            // This client may have started the gateway, which is the user's and serves others too.
            child.release();
        }

        // Only a run that ended well has its id on stdout. Elsewhere such a line is transcript.
        let searched = if end == Ok(Exit::Code(0)) { stdout.as_str() } else { "" };
        let found = output::split_off_id(searched, &stderr);
        let mut record = None;
        if let Some((id, _)) = &found {
            emit(Event::Session(id.clone()));
            if let Some(before) = &before {
                record = store.turn_since(id, before).await;
            }
        }
        if let Some(record) = &mut record {
            for (call, result) in record.tools.drain(..) {
                emit(Event::ToolStart(call));
                emit(Event::ToolEnd(result));
            }
            emit(Event::Usage(record.usage));
        }

        let status = end?;
        if stdout_is_cut {
            return Err(Error::OutputTooLarge);
        }
        let has_id = found.is_some();
        let stdout = match found {
            // Such a release stores nothing that we know, and draws around the reply.
            Some((_, rest)) if rest.len() < searched.len() => {
                parse(&stdout, "").map(|parsed| parsed.body).unwrap_or_default()
            }
            _ => stdout,
        };
        Ok(Run { exit: status, stdout, stderr, record, has_id })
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
            return Err(Error::InvalidInput("the prompt is empty; give it some text".into()));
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

impl Run {
    /// Whether tools may have run that no event told of.
    pub fn is_unaccounted(&self) -> bool {
        self.has_id && self.record.is_none()
    }

    /// `witnessed` is the reply as the companion reported it, if it did.
    pub fn reply(&self, witnessed: Option<&str>) -> Result<Reply, Error> {
        let Self { exit, ref stdout, ref stderr, ref record, has_id } = *self;
        let record = record.as_ref();
        let reply = verdict::judge(&verdict::Evidence { exit, stdout, stderr, record, witnessed })?;
        if has_id {
            Ok(reply)
        } else {
            Err(Error::failed(
                Cause::Unknown,
                None,
                "missing session_id in output. Is `binaryPath` Hermes Agent?",
            ))
        }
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
