//! Cancels our turn in the gateway, and ends our session there, when the host dies, even by SIGKILL.
//!
//! A closed socket does not stop a turn. So one `sh` for each connection holds a copy of the
//! socket, and a pipe from the host. When that pipe closes, it writes the frames that it was last
//! given. Windows has no such shell: there the companion blocks the turn's tools instead.

#[cfg(unix)]
pub use unix::Watchdog;

#[cfg(unix)]
mod unix {
    use std::fmt::Write as _;
    use std::io::{self, PipeWriter, Write};
    use std::os::fd::AsFd;
    use std::process::Stdio;

    use tokio::net::TcpStream;
    use tokio::process::{Child, Command};
    use tokio_tungstenite::tungstenite::protocol::frame::Frame;
    use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};

    /// It lingers, because a socket that closes with unread events resets, and the frame is lost.
    const SCRIPT: &str = r#"trap '' HUP INT TERM
        while read -r line; do frame=$line; done
        [ -z "$frame" ] || { printf "$frame"; sleep 1; }"#;

    pub struct Watchdog {
        pipe: PipeWriter,
        shell: Child,
    }

    impl Watchdog {
        pub fn start(socket: &TcpStream) -> io::Result<Self> {
            let (input, pipe) = io::pipe()?;
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", SCRIPT]).env_clear().env("PATH", "/usr/bin:/bin").current_dir("/");
            shell.stdin(input).stdout(socket.as_fd().try_clone_to_owned()?).stderr(Stdio::null());
            // In a group of its own, a signal to the host's group does not reach it.
            Ok(Self { pipe, shell: shell.process_group(0).spawn()? })
        }

        /// Does what the host's death would, and waits until it is done.
        pub async fn finish(mut self) {
            drop(self.pipe);
            let _ = self.shell.wait().await;
        }

        pub fn set(&mut self, messages: impl Iterator<Item = String>) {
            let mut line: String = messages.map(escaped_frame).collect();
            line.push('\n');
            // The line is far smaller than the pipe, which the shell drains.
            let _ = self.pipe.write_all(line.as_bytes());
        }
    }

    /// A client's text frame, in the octal escapes of `printf`.
    fn escaped_frame(message: String) -> String {
        let mut frame = Frame::message(message, OpCode::Data(Data::Text), true);
        frame.header_mut().mask = uuid::Uuid::new_v4().as_bytes().first_chunk().copied();
        let mut bytes = Vec::new();
        frame.format(&mut bytes).expect("writing to memory does not fail");
        bytes.iter().fold(String::new(), |mut escaped, byte| {
            let _ = write!(escaped, "\\{byte:03o}");
            escaped
        })
    }
}

#[cfg(windows)]
pub struct Watchdog;

#[cfg(windows)]
#[expect(clippy::unnecessary_wraps, clippy::unused_self, reason = "it mirrors the Unix one")]
impl Watchdog {
    pub fn start(_: &tokio::net::TcpStream) -> std::io::Result<Self> {
        Ok(Self)
    }

    pub fn set(&mut self, _: impl Iterator<Item = String>) {}

    pub fn finish(self) -> std::future::Ready<()> {
        std::future::ready(())
    }
}
