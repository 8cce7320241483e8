//! Whether Fusion has this plugin, as `fn plugin list` tells.

use std::path::Path;
use std::time::Duration;

use super::Check;
use crate::fusion::PLUGIN;
use crate::hermes::output::strip_ansi;
use crate::package;
use crate::process::{Deadline, Environment, Launch, Lines, Running, Tail};

const NAME: &str = "fusion";
const REMEDY: &str = "fusion-hermes setup --fusion";
/// The command may have to start Fusion's database first.
const PATIENCE: Duration = Duration::from_secs(60);
const LINE_LIMIT: usize = 64 << 10;

/// What the list says of the plugin with our id.
#[derive(Debug, PartialEq, Eq)]
enum Listing {
    Absent,
    Present { version: String, is_enabled: bool },
}

/// `None` where there is no Fusion to ask.
pub async fn check(env: &Environment) -> Option<Check> {
    // Another product has a command `fn` too, and asking a Fusion that was never run would set it up.
    env.home()?.join(".fusion").is_dir().then_some(())?;
    let program = env.which("fn").or_else(|| env.which("fusion"))?;
    let Some(listing) = ask(&program, env).await else {
        return Some(Check::warning(NAME, "it did not list its plugins", "fn plugin list"));
    };
    Some(match listing {
        Listing::Absent => Check::warning(NAME, "the plugin is not installed", REMEDY),
        Listing::Present { version, .. } if version != package::version() => Check::warning(
            NAME,
            format!("its Hermes plugin is {version}, and this package is {}", package::version()),
            REMEDY,
        ),
        Listing::Present { is_enabled: false, .. } => Check::warning(
            NAME,
            "the plugin is installed, but not enabled for this project",
            REMEDY,
        ),
        Listing::Present { .. } => Check::ok(NAME, "the plugin is installed and enabled"),
    })
}

/// The command does not exit by itself, so it is stopped once it has printed the answer.
async fn ask(program: &Path, env: &Environment) -> Option<Listing> {
    let launch = Launch::new(program, env.clone()).env("FUSION_SKIP_ONBOARDING", "1");
    let Running { mut child, stdout, stderr, .. } = launch.args(["plugin", "list"]).spawn().ok()?;
    let _drained = Tail::new(stderr, 0);
    let mut lines = Lines::new(stdout, LINE_LIMIT);
    let mut table = Table::default();
    let reading = async {
        loop {
            if let Some(listing) = table.read(&lines.next().await.ok()??) {
                return Some(listing);
            }
        }
    };
    let listing = Deadline::after(PATIENCE).run(reading).await;
    child.stop().await;
    listing.ok()?
}

#[derive(Default)]
struct Table {
    is_past_head: bool,
}

impl Table {
    /// Takes the next line, and gives the answer once it is known.
    fn read(&mut self, line: &str) -> Option<Listing> {
        let line = strip_ansi(line);
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["No", "plugins", "installed"] => Some(Listing::Absent),
            [] if self.is_past_head => Some(Listing::Absent),
            // The state is left aside: it reads `error` until Fusion's next start.
            [PLUGIN, .., version, _state, enabled] => {
                Some(Listing::Present { version: version.into(), is_enabled: enabled == "yes" })
            }
            ["ID", "Name", ..] => {
                self.is_past_head = true;
                None
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_answer_is_known_at_our_row_or_at_the_end_of_the_table() {
        let head = "[database] starting\n\n  ID   Name   Version  State   Project Enabled\n  ───\n";
        let other = "  fusion-plugin-hermes-runtime-2 Other 1.0.0 started yes\n";
        let ours = |rest| format!("{head}{other}  {PLUGIN} Hermes Runtime Plugin    {rest}\r\n");
        let present = |version: &str, is_enabled| {
            Some(Listing::Present { version: version.into(), is_enabled })
        };
        let cases = [
            ("\n  No plugins installed\n".to_owned(), Some(Listing::Absent)),
            (format!("{head}{other}\n"), Some(Listing::Absent)),
            (format!("{head}{other}"), None),
            ("\nError: the database did not start\n\n".to_owned(), None),
            (ours("0.2.0    \x1b[31merror\x1b[0m yes"), present("0.2.0", true)),
            (ours("0.1.0    stopped no"), present("0.1.0", false)),
        ];
        for (output, expected) in cases {
            let mut table = Table::default();
            assert_eq!(output.lines().find_map(|line| table.read(line)), expected, "{output}");
        }
    }
}
