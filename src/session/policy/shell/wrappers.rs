//! Programs that run a command which stands in their arguments.

use std::borrow::Cow;

use super::words::computed;
use super::{UNKNOWN, lists, program_name};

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

/// The long options of those programs whose value is the next word.
const VALUED_OPTIONS: &str = "--adjustment --arg-file --chdir --delimiter --directory --env-file \
    --extra --filter --group --init-file --interval --kill-after --max-args --max-procs --package \
    --prefix --project --python --rcfile --signal --timeout --unset --user --with --workspace";

/// A command inside another.
pub enum Inner<'a> {
    Words(Cow<'a, [String]>),
    /// Text that a shell will parse.
    Line(String),
    /// A shell reads the command from its standard input.
    Input,
    /// The arguments do not tell which command it is.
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
    /// The words together are a shell line.
    Line,
    FirstIsLine,
    /// The first word is a script's file, or with `-c` its text. With no word, the input is the script.
    Script,
}

pub fn inner_commands<'a>(program: &str, args: &'a [String]) -> Vec<Inner<'a>> {
    match program {
        "find" => actions_of_find(args),
        "command" if args.first().is_some_and(|option| lists("-v -V", option)) => Vec::new(),
        // These two have a language of their own for the commands that they run.
        "alias" | "parallel" if !args.is_empty() => vec![Inner::Unknown],
        _ => find(program, args).map_or_else(Vec::new, |(syntax, args)| syntax.read(args)),
    }
}

/// What `find` does with what it finds, which is some path below each of its starting points.
fn actions_of_find(args: &[String]) -> Vec<Inner<'_>> {
    let starts = args.iter().take_while(|arg| !arg.starts_with(['-', '(', '!']));
    let starts = starts.map(String::as_str).take(super::WRAPPER_LIMIT).collect::<Vec<_>>();
    let starts = if starts.is_empty() { vec!["."] } else { starts };
    let found: Vec<_> = starts.iter().map(|it| format!("{it}/{}", computed("", true))).collect();
    let deletion = ["rm", "{}"].map(String::from);
    let actions = args.split(|arg| arg == ";" || arg == "+").filter_map(|part| {
        let is_action = |arg: &String| arg.starts_with("-exec") || arg.starts_with("-ok");
        Some(&part[part.iter().position(is_action)? + 1..])
    });
    let deletes = args.iter().any(|arg| arg == "-delete");
    let filled = actions.chain(deletes.then_some(&deletion[..])).map(|words| {
        let fill = |word: &String| if word == "{}" { found.clone() } else { vec![word.clone()] };
        Inner::Words(words.iter().flat_map(fill).collect())
    });
    filled.collect()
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
        let (mut has_script_text, mut has_unknown_option) = (false, false);
        let mut words = args.iter().enumerate();
        while let Some((index, word)) = words.next() {
            if let Some(attached) = self.line_in(word) {
                let line = [attached.to_owned()].into_iter().chain(args[index + 1..].to_vec());
                return vec![Inner::Line(line.collect::<Vec<_>>().join(" "))];
            }
            if lists(VALUED_OPTIONS, word) {
                words.next();
            } else if word.starts_with("--") {
                has_unknown_option |= word != "--" && !word.contains('=');
            } else if let Some(letters) = self.short_options(word) {
                has_script_text |= letters.contains('c');
                if self.rest == Rest::Script && letters.contains('s') {
                    return vec![Inner::Input];
                }
                let valued = letters.find(|letter| self.valued.contains(letter));
                if valued.is_some_and(|at| at + 1 == letters.len()) {
                    words.next();
                }
            } else if operands > 0 {
                operands -= 1;
            } else if self.rest != Rest::Program || !is_assignment(word) {
                inner.extend(self.rest.read(&args[index..], has_script_text));
                // This word may be the value of an option that is not listed, with `git` to follow.
                let git = words.find(|(_, word)| program_name(word) == "git");
                let git = git.filter(|_| has_unknown_option);
                inner.extend(git.and_then(|(at, _)| self.rest.read(&args[at..], has_script_text)));
                return inner;
            }
        }
        let only_tells = args.iter().any(|arg| arg == "--version" || arg == "--help");
        inner.extend((self.rest == Rest::Script && !only_tells).then_some(Inner::Input));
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
                let filled = words.iter().map(|word| word.replace("{}", &computed("", true)));
                Some(Inner::Words(filled.chain([computed("", false)]).collect()))
            }
            Self::Line => Some(Inner::Line(words.join(" "))),
            Self::Script if !has_script_text => {
                // A word that is computed as a whole may be `-c`.
                let may_be_option = first.starts_with(UNKNOWN) && first.ends_with(UNKNOWN);
                (may_be_option && words.len() > 1 || first.starts_with("/dev/"))
                    .then_some(Inner::Unknown)
            }
            Self::FirstIsLine | Self::Script => Some(Inner::Line(first.clone())),
        }
    }
}

fn is_assignment(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, _)| !name.contains(['/', UNKNOWN]))
}
