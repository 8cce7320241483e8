//! Any other command: the prompt is its last argument, and what it prints is the answer.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdout;
use tokio::time::Instant;

use super::model::text::{Scanner, Transcript};
use super::model::{
    Backend, Ending, Error, Kind, Limits, Program, Prompt, STDERR_LIMIT, SetupError, Sink, Stop,
    Tasks, Usage,
};
use crate::process::{Child, Exit, Running, Tail};

/// Linux takes 128 KiB in one argument, and Windows 32,767 characters in all of them.
const ARGUMENT_LIMIT: usize = if cfg!(windows) { 16_000 } else { 120_000 };
/// Output is held back this long, so that a complaint before a quick exit is not taken for a reply.
const HOLD_BACK: Duration = Duration::from_secs(1);
/// How long the output may be silent after the command's end: a descendant may hold it open.
const DRAIN_WAIT: Duration = Duration::from_millis(250);

struct Generic {
    program: Arc<Program>,
    tasks: Tasks,
}

#[expect(clippy::unnecessary_wraps, reason = "it is an `OpenBackend`")]
pub fn open(program: Arc<Program>, tasks: Tasks) -> Result<Box<dyn Backend>, SetupError> {
    Ok(Box::new(Generic { program, tasks }))
}

#[async_trait]
impl Backend for Generic {
    async fn names(&self) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    async fn limits(&self, _: Option<&str>) -> Result<Limits, Error> {
        Ok(Limits::new(None, None))
    }

    async fn answer(&self, _: Option<&str>, prompt: &Prompt, sink: &Sink) -> Result<Ending, Error> {
        run(&self.program, &self.tasks, prompt, sink).await
    }
}

async fn run(
    program: &Program,
    tasks: &Tasks,
    prompt: &Prompt,
    sink: &Sink,
) -> Result<Ending, Error> {
    if prompt.images().next().is_some() {
        let problem = "this command takes only text; remove the images from the request";
        return Err(Error::new(Kind::Invalid, problem));
    }
    let transcript = Transcript::new(prompt);
    let input = format!("{}\n\n{}", transcript.instructions, transcript.conversation);
    let launch = program.launch().args(program.kept_arguments());
    let launch = if fits_an_argument(program, &input) {
        launch.args([&input])
    } else {
        launch.piped_stdin()
    };
    let Running { mut child, stdin, stdout, stderr } = launch.spawn()?;

    let write = async {
        if let Some(mut stdin) = stdin {
            // A command that does not read its input tells why in its exit status.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        std::future::pending().await
    };
    let mut stderr = Tail::new(stderr, STDERR_LIMIT);
    let mut output = Output {
        scanner: transcript.scanner(prompt, program.tuning.repair_json),
        held: Vec::new(),
        total: 0,
        sink,
    };
    let exit = tokio::select! {
        exit = sink.watch(output.read(stdout, &mut child)) => exit,
        never = write => never,
    };
    tasks.stop(child, None);

    let exit = exit?;
    if !exit.success() || output.total == 0 {
        let name = program.path.file_name().unwrap_or_default().to_string_lossy();
        let printed =
            format!("{}\n{}", String::from_utf8_lossy(&output.held), stderr.finish().await);
        return Err(Error::from_exit(&name, exit, &printed));
    }
    let usage = Usage::estimate(input.len(), output.total);
    output.finish();
    Ok(Ending { stop: Stop::Finished, usage })
}

fn fits_an_argument(program: &Program, input: &str) -> bool {
    // A batch file cannot be given a line break.
    let extension = program.path.extension().unwrap_or_default().to_ascii_lowercase();
    let is_batch = cfg!(windows) && (extension == "cmd" || extension == "bat");
    input.len() <= ARGUMENT_LIMIT && !input.contains('\0') && !is_batch
}

struct Output<'a> {
    scanner: Scanner,
    /// Read, and not passed on yet.
    held: Vec<u8>,
    total: usize,
    sink: &'a Sink,
}

impl Output<'_> {
    async fn read(&mut self, mut stdout: ChildStdout, child: &mut Child) -> Result<Exit, Error> {
        let (mut exit, mut trusted_from) = (None, None);
        loop {
            self.held.reserve(8 << 10);
            let trusted = tokio::time::sleep_until(trusted_from.unwrap_or_else(Instant::now));
            tokio::select! {
                biased;
                read = stdout.read_buf(&mut self.held) => {
                    let Ok(length @ 1..) = read else { return Ok(child.wait().await) };
                    self.sink.charge(length)?;
                    self.total += length;
                    trusted_from.get_or_insert_with(|| Instant::now() + HOLD_BACK);
                }
                ended = child.wait(), if exit.is_none() => exit = Some(ended),
                () = tokio::time::sleep(DRAIN_WAIT), if exit.is_some() => return Ok(child.wait().await),
                () = trusted, if exit.is_none() && whole_characters(&self.held) > 0 => {
                    self.release(whole_characters(&self.held));
                }
            }
        }
    }

    fn release(&mut self, length: usize) {
        self.sink.send_all(self.scanner.feed(&String::from_utf8_lossy(&self.held[..length])));
        self.held.drain(..length);
    }

    fn finish(mut self) {
        self.release(self.held.len());
        self.sink.send_all(self.scanner.finish());
    }
}

/// The length of `bytes` without a last character that is still being written.
fn whole_characters(bytes: &[u8]) -> usize {
    let unfinished = |start: &usize| {
        str::from_utf8(&bytes[*start..])
            .is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (bytes.len().saturating_sub(3)..bytes.len()).find(unfinished).unwrap_or(bytes.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_character_is_split(text in ".+", cut in any::<prop::sample::Index>()) {
            let cut = cut.index(text.len() + 1);
            let boundary = (0..=cut).rev().find(|at| text.is_char_boundary(*at));
            prop_assert_eq!(Some(whole_characters(&text.as_bytes()[..cut])), boundary);
        }
    }
}
