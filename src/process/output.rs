//! Reads what a program prints, in bounded memory.

use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::{Child, Deadline, Exit, Interruption, Running};

/// How long a pipe is read after its program has ended: a descendant may hold it open for ever.
const DRAIN_WAIT: Duration = Duration::from_millis(250);
/// And how long, if that descendant never stops writing.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
/// Stderr is kept to explain a failure, whose cause stands at its end.
const STDERR_LIMIT: usize = 256 << 10;
/// How much of stderr is searched each time it grows.
const SPOTTED: usize = 1 << 10;

/// Drains a pipe in the background and keeps its last bytes.
pub struct Tail {
    kept: Arc<Mutex<Kept>>,
    grown: Arc<Notify>,
    ended: CancellationToken,
    reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Kept {
    bytes: VecDeque<u8>,
    cut: bool,
}

impl Tail {
    pub fn new(mut pipe: impl AsyncRead + Unpin + Send + 'static, limit: usize) -> Self {
        let kept = Arc::<Mutex<Kept>>::default();
        let grown = Arc::<Notify>::default();
        let (shared, growth) = (Arc::clone(&kept), Arc::clone(&grown));
        let ended = CancellationToken::new();
        let drained = ended.clone().cancelled_owned().then(|()| tokio::time::sleep(DRAIN_WAIT));
        let reader = tokio::spawn(async move {
            let (mut chunk, mut drained) = (vec![0; 16 << 10], pin!(drained));
            // Reading comes first, so what is in the pipe is kept however late a busy host gets to it.
            while let Ok(length @ 1..) = tokio::select! {
                biased;
                read = pipe.read(&mut chunk) => read,
                () = &mut drained => Ok(0),
            } {
                let mut kept = shared.lock();
                let chunk = &chunk[length.saturating_sub(limit)..length];
                let excess = (kept.bytes.len() + chunk.len()).saturating_sub(limit);
                kept.cut |= excess > 0 || chunk.len() < length;
                kept.bytes.drain(..excess);
                kept.bytes.extend(chunk);
                growth.notify_one();
            }
        });
        Self { kept, grown, ended, reader: AbortOnDropHandle::new(reader) }
    }

    /// What has been kept so far.
    pub fn text(&self) -> String {
        self.last(usize::MAX)
    }

    fn last(&self, count: usize) -> String {
        let mut kept = self.kept.lock();
        let bytes = kept.bytes.make_contiguous();
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(count)..]).into_owned()
    }

    /// Takes out the whole lines that have been kept so far, if there are any.
    fn take_lines(&self) -> Option<String> {
        let bytes = &mut self.kept.lock().bytes;
        let end = bytes.iter().rposition(|byte| *byte == b'\n')?;
        Some(String::from_utf8_lossy(&bytes.drain(..=end).collect::<Vec<_>>()).into_owned())
    }

    /// Forgets what has been kept so far.
    pub fn clear(&self) {
        *self.kept.lock() = Kept::default();
    }

    /// Whether earlier bytes had to go.
    pub fn is_cut(&self) -> bool {
        self.kept.lock().cut
    }

    /// All that was kept, once the program has ended.
    pub async fn finish(&mut self) -> String {
        self.ended.cancel();
        if !self.reader.is_finished() {
            let _ = tokio::time::timeout(DRAIN_LIMIT, &mut self.reader).await;
        }
        self.text()
    }
}

/// Splits a pipe into lines of bounded length. Invalid UTF-8 becomes U+FFFD.
pub struct Lines<R> {
    pipe: BufReader<R>,
    line: Vec<u8>,
    limit: usize,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(pipe: R, limit: usize) -> Self {
        Self { pipe: BufReader::new(pipe), line: Vec::new(), limit }
    }

    /// The next line without its line end, or `None` at the end of the pipe. Safe to cancel.
    pub async fn next(&mut self) -> io::Result<Option<String>> {
        let room = (self.limit + 1).saturating_sub(self.line.len());
        (&mut self.pipe).take(room as u64).read_until(b'\n', &mut self.line).await?;
        if self.line.is_empty() {
            return Ok(None);
        }
        if self.line.pop_if(|last| *last == b'\n').is_none() && self.line.len() > self.limit {
            let problem = format!("a line of output is longer than {} bytes", self.limit);
            return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
        }
        self.line.pop_if(|last| *last == b'\r');
        let line = String::from_utf8(std::mem::take(&mut self.line));
        Ok(Some(
            line.unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned()),
        ))
    }
}

/// What a program printed, and how it came to its end.
pub struct Output {
    /// If it was interrupted, its whole tree is gone by now.
    pub end: Result<Exit, Interruption>,
    pub stdout: String,
    /// Whether `stdout` has lost its beginning to the limit.
    pub stdout_is_cut: bool,
    pub stderr: String,
    /// Owns whatever the program left running.
    pub child: Child,
}

/// A running program whose output is being kept.
pub struct Watched {
    pub child: Child,
    pub stdout: Tail,
    pub stderr: Tail,
    _writer: Option<AbortOnDropHandle<io::Result<()>>>,
}

impl Running {
    /// Writes `input` to a piped stdin, and keeps the last `limit` bytes of stdout.
    pub fn watch(self, input: &str, limit: usize) -> Watched {
        let Self { child, stdin, stdout, stderr } = self;
        let writer = stdin.map(|mut stdin| {
            let input = input.to_owned();
            // A program that does not read its input tells why in its exit status.
            AbortOnDropHandle::new(tokio::spawn(
                async move { stdin.write_all(input.as_bytes()).await },
            ))
        });
        let (stdout, stderr) = (Tail::new(stdout, limit), Tail::new(stderr, STDERR_LIMIT));
        Watched { child, stdout, stderr, _writer: writer }
    }

    /// Watches the program to its end.
    pub async fn output(self, input: &str, limit: usize, deadline: &Deadline) -> Output {
        self.watch(input, limit).finish(deadline).await
    }
}

impl Watched {
    /// Waits until `find` sees something in the last lines of stderr, or the program has ended.
    pub async fn spot<T>(&mut self, find: impl Fn(&str) -> Option<T>) -> Option<T> {
        loop {
            tokio::select! {
                _ = self.child.wait() => return None,
                () = self.stderr.grown.notified() => {}
            }
            if let Some(found) = find(&self.stderr.last(SPOTTED)) {
                return Some(found);
            }
        }
    }

    /// Waits for more whole lines of stdout, and takes them out of it. `None` once the program has
    /// ended and they are all taken. Safe to cancel.
    pub async fn lines(&mut self) -> Option<String> {
        loop {
            if let Some(lines) = self.stdout.take_lines() {
                return Some(lines);
            }
            tokio::select! {
                _ = self.child.wait() => break,
                () = self.stdout.grown.notified() => {}
            }
        }
        self.stdout.finish().await;
        self.stdout.take_lines()
    }

    pub async fn finish(self, deadline: &Deadline) -> Output {
        let Self { mut child, mut stdout, mut stderr, .. } = self;
        let end = deadline.run(child.wait()).await;
        if end.is_err() {
            child.stop().await;
        }
        let (stdout_text, stderr) = tokio::join!(stdout.finish(), stderr.finish());
        Output { end, stdout: stdout_text, stdout_is_cut: stdout.is_cut(), stderr, child }
    }
}
