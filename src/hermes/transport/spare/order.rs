//! Tells a spare which process to become.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use tokio::io::AsyncReadExt;

use super::python::{self, Python};
use crate::hermes::Target;
use crate::process::{Launch, Running, fits_a_variable};

/// The byte with which a spare says that it has become the process.
const RECEIPT: u8 = 0x06;
/// A spare that is still preparing ends its step first, and the longest takes a second or two.
const RECEIPT_WAIT: Duration = Duration::from_secs(10);

/// `Order` in `spare/wait.py` describes the fields.
#[derive(Serialize)]
pub struct Order {
    arguments: Vec<String>,
    variables: BTreeMap<String, Option<String>>,
    profile_variables: Vec<String>,
    folder: PathBuf,
    umask: u32,
    reads_stdin: bool,
}

impl Order {
    /// `None` for a launch that may fail, since only a cold start would say why.
    pub fn of(launch: &Launch, python: &Python, target: &Target) -> Option<Self> {
        let (wanted, present) = (&launch.env, &python.env);
        let names = wanted.iter().chain(present.iter()).map(|(name, _)| name);
        let variables = names
            .filter(|name| wanted.get(name) != present.get(name))
            .map(|name| (name.into(), wanted.get(name).map(Into::into)));
        let arguments = launch.args.iter().map(|argument| argument.to_str().map(Into::into));
        let order = Self {
            arguments: arguments.collect::<Option<_>>()?,
            variables: variables.collect(),
            profile_variables: target.config.variables().map(Into::into).collect(),
            folder: target.folder(),
            umask: umask()?,
            reads_stdin: launch.piped_stdin,
        };
        let is_valid = |(name, value): (&str, &str)| {
            !name.is_empty() && !name.contains(['=', '\0']) && fits_a_variable(value)
        };
        let can_start = wanted.iter().all(is_valid)
            && order.arguments.iter().all(|argument| !argument.contains('\0'))
            && order.folder.join(".").is_dir();
        can_start.then_some(order)
    }

    /// Fails if the spare has died, or does not take the order.
    pub async fn give_to(self, mut spare: Running) -> io::Result<Running> {
        let handover = async {
            python::send(&mut spare, &python::framed(&serde_json::to_string(&self)?)).await?;
            spare.stdout.read_u8().await
        };
        if tokio::time::timeout(RECEIPT_WAIT, handover).await?? != RECEIPT {
            return Err(io::ErrorKind::InvalidData.into());
        }
        spare.stdin.take_if(|_| !self.reads_stdin);
        Ok(spare)
    }
}

/// The host's umask, read off a new file. The system call would change it for every thread.
#[cfg(unix)]
fn umask() -> Option<u32> {
    use std::os::unix::fs::PermissionsExt;

    let all = std::fs::Permissions::from_mode(0o777);
    let file =
        tempfile::Builder::new().prefix("fusion-hermes-").permissions(all).tempfile().ok()?;
    Some(!file.as_file().metadata().ok()?.permissions().mode() & 0o777)
}

#[cfg(not(unix))]
fn umask() -> Option<u32> {
    None
}
