//! Programs that run a command which stands in their arguments.

use std::borrow::Cow;

use super::UNKNOWN;

/// The names, separated by commas, and how their arguments are read.
const WRAPPERS: &[(&str, Syntax)] = &[
    // Where the grammar takes one of the shell's keywords for a program, a command still follows.
    ("!,coproc,do,elif,else,if,then,until,while", Syntax::program("")),
    ("builtin,busybox,caffeinate,command,nohup,rtk,setsid,unbuffer", Syntax::program("")),
    ("bundle exec,pipenv run,pnpm exec,poetry run,yarn exec", Syntax::program("")),
    ("bunx,npx,npm exec", Syntax::program("p").line_after('c', "--call")),
    ("uv run", Syntax::program("pw")),
    ("env", Syntax::program("uCP").line_after('S', "--split-string")),
    ("exec", Syntax::program("a")),
    ("ionice,nice", Syntax::program("cn")),
    ("stdbuf", Syntax::program("ioe")),
    ("strace", Syntax::program("eopsu")),
    ("doas,sudo", Syntax::program("CDghpRrTtUu")),
    ("time", Syntax::program("fo")),
    ("timeout,gtimeout", Syntax::program("ks").after_operands(1)),
    ("chroot,chrt,taskset,direnv exec", Syntax::program("").after_operands(1)),
    ("flock", Syntax::program("Ew").after_operands(1).line_after('c', "--command")),
    ("xargs", Syntax::new(Rest::ProgramWithInput, "adEIJLnPRSs")),
    ("eval", Syntax::new(Rest::Line, "")),
    ("watch", Syntax::new(Rest::Line, "n")),
    ("ssh", Syntax::new(Rest::Line, "BbcDEeFIiJLlmOopQRSWw").after_operands(1)),
    ("trap", Syntax::new(Rest::FirstIsLine, "")),
    ("runuser,script,su", Syntax::program("gGsu").after_operands(1).line_after('c', "--command")),
    ("ash,bash,dash,fish,ksh,sh,zsh,source,.", Syntax::new(Rest::Script, "oO")),
];

/// A command inside another.
pub enum Inner<'a> {
    Words(Cow<'a, [String]>),
    /// Text that a shell will parse.
    Line(String),
    /// It does not stand in the arguments.
    Unknown,
}

#[derive(Clone, Copy)]
struct Syntax {
    /// The short options whose value is the next word.
    valued: &'static str,
    /// The option whose value is a shell line, in its short and long spelling.
    line_option: Option<(char, &'static str)>,
    /// How many words stand between the options and the rest, such as `timeout`'s duration.
    operands: usize,
    rest: Rest,
}

/// What the words after the options and operands are.
#[derive(Clone, Copy, PartialEq)]
enum Rest {
    Program,
    /// A program, which gets more arguments from the input.
    ProgramWithInput,
    /// Joined, they are a shell line.
    Line,
    FirstIsLine,
    /// The first is a script's file, or under `-c` its text. Without one the input is the script.
    Script,
}

pub fn inner_commands<'a>(program: &str, args: &'a [String]) -> Vec<Inner<'a>> {
    match program {
        "find" => args
            .split(|arg| arg == ";" || arg == "+")
            .filter_map(|part| {
                let is_action = |arg: &String| arg.starts_with("-exec") || arg.starts_with("-ok");
                Some(Inner::Words(part[part.iter().position(is_action)? + 1..].into()))
            })
            .collect(),
        // They have a language of their own for the commands that they run.
        "alias" | "parallel" if !args.is_empty() => vec![Inner::Unknown],
        _ => find(program, args).map_or_else(Vec::new, |(syntax, args)| syntax.read(args)),
    }
}

/// A wrapper's syntax, and the arguments after its name.
fn find<'a>(program: &str, args: &'a [String]) -> Option<(Syntax, &'a [String])> {
    let mut names = WRAPPERS
        .iter()
        .flat_map(|&(names, syntax)| names.split(',').map(move |name| (name, syntax)));
    names.find_map(|(name, syntax)| match name.strip_prefix(program)? {
        "" => Some((syntax, args)),
        rest => (rest.strip_prefix(' ')? == args.first()?).then(|| (syntax, &args[1..])),
    })
}

impl Syntax {
    const fn new(rest: Rest, valued: &'static str) -> Self {
        Self { valued, line_option: None, operands: 0, rest }
    }

    const fn program(valued: &'static str) -> Self {
        Self::new(Rest::Program, valued)
    }

    const fn after_operands(self, operands: usize) -> Self {
        Self { operands, ..self }
    }

    const fn line_after(self, short: char, long: &'static str) -> Self {
        Self { line_option: Some((short, long)), ..self }
    }

    fn read(self, args: &[String]) -> Vec<Inner<'_>> {
        let mut inner = Vec::new();
        let mut operands = self.operands;
        // Which long options take a value is not listed, so the word after one is read both ways.
        let (mut may_be_value, mut is_in_doubt) = (false, false);
        let mut has_script_text = false;
        let mut words = args.iter().enumerate();
        while let Some((index, word)) = words.next() {
            if let Some(attached) = self.line_in(word) {
                let line = [attached.to_owned()].into_iter().chain(args[index + 1..].to_vec());
                inner.push(Inner::Line(line.collect::<Vec<_>>().join(" ")));
                return inner;
            }
            if word.starts_with("--") {
                may_be_value = word != "--" && !word.contains('=');
            } else if let Some(letters) = self.short_options(word) {
                may_be_value = false;
                has_script_text |= letters.contains('c');
                if self.rest == Rest::Script && letters.contains('s') {
                    return vec![Inner::Unknown];
                }
                let valued = letters.find(|letter| self.valued.contains(letter));
                if valued.is_some_and(|at| at + 1 == letters.len()) {
                    words.next();
                }
            } else if self.rest != Rest::Program || !is_assignment(word) {
                if operands == 0 || is_in_doubt {
                    inner.extend(self.rest.read(&args[index..], has_script_text));
                }
                if std::mem::take(&mut may_be_value) {
                    is_in_doubt = true;
                } else if operands == 0 {
                    return inner;
                } else {
                    operands -= 1;
                }
            }
            if inner.len() > super::WRAPPER_LIMIT {
                return vec![Inner::Unknown];
            }
        }
        let only_tells = args.iter().any(|arg| arg == "--version" || arg == "--help");
        if self.rest == Rest::Script && inner.is_empty() && !only_tells {
            inner.push(Inner::Unknown);
        }
        inner
    }

    fn short_options(self, word: &str) -> Option<&str> {
        word.strip_prefix('-').or(word.strip_prefix('+').filter(|_| self.rest == Rest::Script))
    }

    /// If the word is the option that brings a shell line, the part of the line attached to it.
    fn line_in(self, word: &str) -> Option<&str> {
        let (short, long) = self.line_option?;
        match word.strip_prefix(long) {
            Some(rest) => Some(rest.trim_start_matches('=')),
            None if word.starts_with("--") => None,
            None => {
                let (before, rest) = word.strip_prefix('-')?.split_once(short)?;
                (!before.contains(|letter| self.valued.contains(letter))).then_some(rest)
            }
        }
    }
}

impl Rest {
    fn read(self, words: &[String], has_script_text: bool) -> Option<Inner<'_>> {
        let first = words.first()?;
        match self {
            Self::Program => Some(Inner::Words(words.into())),
            Self::ProgramWithInput => {
                let filled = words.iter().map(|word| word.replace("{}", &UNKNOWN.to_string()));
                Some(Inner::Words(filled.chain([UNKNOWN.into()]).collect()))
            }
            Self::Line => Some(Inner::Line(words.join(" "))),
            Self::Script if !has_script_text => {
                (first.ends_with(UNKNOWN) || first.starts_with("/dev/")).then_some(Inner::Unknown)
            }
            Self::FirstIsLine | Self::Script => Some(Inner::Line(first.clone())),
        }
    }
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| !name.contains(['/', UNKNOWN]))
}
