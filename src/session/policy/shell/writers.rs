//! The common programs that change a path which stands in their arguments.

use super::arguments::Arguments;
use super::{Change, lists};

#[rustfmt::skip]
const WRITERS: &[Writer] = &[
    Writer::new("rm rmdir shred unlink", Target::Removed),
    Writer::new("mv", Target::Moved).to("-t --target-directory"),
    Writer::new("cp install ln", Target::Last).to("-t --target-directory").valued("-g -m -o"),
    Writer::new("rsync", Target::Last).valued("-e --exclude --include"),
    Writer::new("mkdir tee touch truncate", Target::Each).valued("-d -m -r -s -t"),
    Writer::new("chgrp chmod chown", Target::AfterScript),
    Writer::new("sed", Target::AfterScript).when("-i --in-place").valued("-e -f --expression"),
    Writer::new("perl", Target::AfterScript).when("-i").valued("-e -E -I -M"),
    Writer::new("biome eslint prettier ruff", Target::Each).when("-w --fix --write").valued("-c --config --ignore-path"),
    Writer::new("tar", Target::Folder).when("-x --extract xf xvf xzf xzvf xvzf").to("-C --directory").valued("-f"),
    Writer::new("tar", Target::None).when("-c --create").to("-f --file"),
    Writer::new("patch", Target::Folder).to("-d --directory"),
    Writer::new("unzip", Target::None).to("-d"),
    Writer::new("curl sort", Target::None).to("-o --output"),
    Writer::new("wget", Target::None).to("-O -P"),
    Writer::new("dd", Target::OutputFile),
    Writer::new("bun npm pnpm yarn", Target::Folder).when("add ci i install remove uninstall update").to("-C --cwd --dir --prefix"),
    Writer::new("cargo", Target::Folder).when("add fmt remove update"),
];
/// With one of these options, a program changes nothing.
const ONLY_TELLS: &str = "--check --dry-run --help --version";

/// Each field but `target` is a list of words.
struct Writer {
    names: &'static str,
    target: Target,
    /// It changes something only with one of these options or subcommands, if any are listed.
    when: &'static str,
    /// The options that name the destination.
    to: &'static str,
    /// The other options that take a value.
    valued: &'static str,
}

/// What a program changes where no option names the destination.
enum Target {
    None,
    /// The folder that it runs in.
    Folder,
    /// Each operand.
    Each,
    /// Each operand but the script or mode, which comes first unless an option gives it.
    AfterScript,
    /// The last operand, which the others are copied to.
    Last,
    /// The last operand, and the others are removed.
    Moved,
    /// Each operand is removed.
    Removed,
    /// The operand `of=FILE`.
    OutputFile,
}

pub fn changes(program: &str, args: &[String]) -> Vec<(String, Change)> {
    let writers = WRITERS.iter().filter(|writer| lists(writer.names, program));
    writers.flat_map(|writer| writer.changes(args)).collect()
}

impl Writer {
    const fn new(names: &'static str, target: Target) -> Self {
        Self { names, target, when: "", to: "", valued: "" }
    }

    const fn when(self, when: &'static str) -> Self {
        Self { when, ..self }
    }

    const fn to(self, to: &'static str) -> Self {
        Self { to, ..self }
    }

    const fn valued(self, valued: &'static str) -> Self {
        Self { valued, ..self }
    }

    fn changes(&self, args: &[String]) -> Vec<(String, Change)> {
        let args = Arguments::parse(args, &format!("{} {}", self.to, self.valued));
        if args.has(ONLY_TELLS) || !(self.when.is_empty() || args.has(self.when)) {
            return Vec::new();
        }
        let destination = args.value(self.to);
        let script_count = usize::from(!args.has("-e -E -f --expression"));
        let mut operands = args.operands;
        let mut written = match self.target {
            Target::Each => std::mem::take(&mut operands),
            Target::AfterScript => operands.iter().copied().skip(script_count).collect(),
            Target::OutputFile => operands.iter().filter_map(|it| it.strip_prefix("of=")).collect(),
            _ if destination.is_some() => destination.into_iter().collect(),
            Target::Last | Target::Moved if operands.len() > 1 => {
                operands.pop().into_iter().collect()
            }
            Target::Last | Target::Folder => vec!["."],
            Target::None | Target::Moved | Target::Removed => Vec::new(),
        };
        written.retain(|path| *path != "-");
        operands.retain(|_| matches!(self.target, Target::Moved | Target::Removed));
        let written = written.into_iter().map(|path| (path.into(), Change::Write));
        written.chain(operands.into_iter().map(|path| (path.into(), Change::Removal))).collect()
    }
}
