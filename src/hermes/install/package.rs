//! What the files of an install show: its launcher, and the Python package behind it.

use std::fs::{self, File};
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::Features;
use super::script::Checkout;

/// How much of a launcher is read. Those that installers write have some 400 bytes.
const LAUNCHER_LIMIT: usize = 2048;
/// The last release whose number settles what it can do. Later numbers are shared by trees with
/// and without a gateway.
const LAST_SETTLED_MINOR: u32 = 19;
/// The releases whose start is known to bear having its libraries loaded first.
const MINORS_WITH_SPARES: RangeInclusive<u32> = 19..=22;

/// The file that the `hermes` command resolves to.
#[derive(Debug)]
pub struct Launcher {
    file: PathBuf,
    /// The interpreters and other launchers that it mentions.
    named: Vec<PathBuf>,
    /// The package beside one of those, which the launcher need not run.
    pub package: Option<Package>,
    /// It is an installer's own script, so it runs `package` and nothing else.
    pub runs_package: bool,
    /// It is the install script's launcher for this checkout, or leads to that.
    pub checkout: Option<Checkout>,
    /// The flags that it gives Python, if it runs a release of [`MINORS_WITH_SPARES`].
    pub flags_for_spares: Option<&'static [&'static str]>,
}

#[derive(Clone, Debug)]
pub struct Package {
    pub source: Source,
    /// The `site-packages` that holds its dependencies.
    libraries: PathBuf,
}

/// The folder that holds `hermes_cli`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source(PathBuf);

impl Launcher {
    pub fn read(program: &Path) -> Self {
        let file = fs::canonicalize(program).unwrap_or_else(|_| program.to_owned());
        let mut head = Vec::new();
        let _ = File::open(&file)
            .and_then(|file| file.take(LAUNCHER_LIMIT as u64).read_to_end(&mut head));
        let script = str::from_utf8(&head).ok().filter(|head| head.starts_with("#!"));
        let named = script.map(programs_named_by).unwrap_or_default();
        // Only in a virtual environment is there no other `site-packages` to come first.
        let own = match &named[..] {
            [python] if script.is_some_and(is_entry_point) => prefix_of(python)
                .filter(|prefix| prefix.join("pyvenv.cfg").is_file())
                .and_then(Package::within)
                .filter(|package| package.source.0.starts_with(&package.libraries)),
            _ => None,
        };
        let runs_package = own.is_some();
        let ignores_variables = script.is_some_and(|script| script.contains(" -E"));
        let flags_for_spares = (own.as_ref().and_then(Package::installed_minor))
            .filter(|minor| MINORS_WITH_SPARES.contains(minor))
            .map(|_| if ignores_variables { &["-E"][..] } else { &[] });
        let beside = |program: &PathBuf| Package::within(prefix_of(program)?);
        let checkout = named.iter().chain([&file]).find_map(|path| Checkout::of_launcher(path));
        let package = own
            .or_else(|| Package::of_checkout(checkout.as_ref()?))
            .or_else(|| named.iter().chain([&file]).find_map(beside));
        Self { file, named, package, runs_package, checkout, flags_for_spares }
    }

    pub fn interpreter(&self) -> Option<&Path> {
        let is_python = |path: &&Path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"))
        };
        self.named.iter().map(PathBuf::as_path).find(is_python)
    }

    /// The files that an upgrade would change.
    pub fn signs_of_change(&self) -> Vec<PathBuf> {
        let mut files = [std::slice::from_ref(&self.file), &self.named].concat();
        if let Some(Package { source, libraries }) = &self.package {
            files.extend(source.signs_of_change());
            files.push(libraries.clone());
        }
        files.extend(self.checkout.as_ref().map(Checkout::facts));
        files
    }

    /// The features, where the files leave no doubt. That saves half a second of asking.
    pub fn proved_features(&self) -> Option<Features> {
        let package = self.package.as_ref().filter(|_| self.runs_package)?;
        let source = &package.source;
        let is_settled = minor_version(&source.read("hermes_cli/__init__.py"))?
            <= LAST_SETTLED_MINOR
            && !source.0.join("hermes_cli/gateway_chat.py").exists();
        is_settled.then(|| Features {
            acp: package.has_extra("acp"),
            mcp: package.has_extra("mcp"),
            overlay: source.has_overlay(),
            query_file: false,
            stream_json: false,
            gateway: false,
        })
    }
}

impl Package {
    /// Looks in a Python environment.
    fn within(prefix: &Path) -> Option<Self> {
        site_packages(prefix).find_map(|libraries| {
            // Earlier install scripts put the environment inside the checkout.
            let source = Source::at(&libraries).or_else(|| Source::at(prefix.parent()?))?;
            Some(Self { source, libraries })
        })
    }

    fn of_checkout(checkout: &Checkout) -> Option<Self> {
        let libraries = site_packages(&checkout.environment()?).next()?;
        Some(Self { source: Source::at(&checkout.0)?, libraries })
    }

    /// The `N` of the release `0.N`, as the installer has recorded it.
    fn installed_minor(&self) -> Option<u32> {
        fs::read_dir(&self.libraries).ok()?.flatten().find_map(|entry| {
            let name = entry.file_name().into_string().ok()?;
            let rest = name.strip_prefix("hermes_agent")?.strip_suffix(".dist-info")?;
            rest.split_once("-0.")?.1.split('.').next()?.parse().ok()
        })
    }

    pub fn has_extra(&self, name: &str) -> bool {
        self.libraries.join(name).is_dir()
    }
}

impl Source {
    /// Later releases moved their modules into `hermes_agent`, and may leave stubs behind.
    pub fn at(folder: &Path) -> Option<Self> {
        let places = [folder.join("hermes_agent"), folder.to_owned()];
        let place = places.iter().find(|place| place.join("hermes_cli/__init__.py").is_file())?;
        fs::canonicalize(place).ok().map(Self)
    }

    /// The folder is among them, because an update of a checkout may only add files.
    pub fn signs_of_change(&self) -> [PathBuf; 2] {
        ["hermes_cli", "hermes_cli/__init__.py"].map(|name| self.0.join(name))
    }

    pub fn has_overlay(&self) -> bool {
        self.0.join("hermes_cli/managed_scope.py").is_file()
    }

    /// The folder of the plugins that come with Hermes.
    pub fn plugins(&self) -> Option<PathBuf> {
        Some(self.0.join("plugins")).filter(|folder| folder.is_dir())
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap_or_default()
    }
}

fn site_packages(prefix: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let versions = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
    let folders = versions.map(|entry| entry.path()).chain([prefix.join("Lib")]);
    folders.filter_map(|folder| fs::canonicalize(folder.join("site-packages")).ok())
}

/// The Python environment whose `bin` holds `program`.
fn prefix_of(program: &Path) -> Option<&Path> {
    program.parent()?.parent()
}

/// The interpreters and other launchers that a script mentions.
fn programs_named_by(script: &str) -> Vec<PathBuf> {
    static PROGRAM: LazyLock<Regex> = LazyLock::new(|| {
        let name = r"/bin/(?:python[0-9.]*|hermes)";
        Regex::new(&format!(
            r#""(/[^"\n]*{name})"|'(/[^'\n]*{name})'|(?:#!|[ \t])(/[^ \t\n]*{name})[ \t\r\n]"#
        ))
        .expect("it is valid")
    });
    PROGRAM.captures_iter(script).map(|found| found.extract::<1>().1[0].into()).collect()
}

/// Whether a script is, line for line, one that pip, pipx or uv writes for the `hermes` command.
fn is_entry_point(script: &str) -> bool {
    static ENTRY_POINT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?x) \A
            (?: \#!/\S*/bin/python[0-9.]* (?:\ -E)? \n
              | \#!/bin/sh \n '''exec'\ (?:"[^"$`\n]*"|/\S*) (?:\ -E)?\ "\$0"\ "\$@" \n '\ ''' \n )
            (?: \#\ -\*-.* \n | import\ (?:re|sys) \n )*
            from\ hermes_cli\.main\ import\ main \n
            if\ __name__\ ==\ ["']__main__["']: \n
            (?: \ + (?:(?:el)?if\ )? sys\.argv\[0\] [^;\n]* \n )*
            \ + sys\.exit\(main\(\)\) \n* \z"#;
        Regex::new(pattern).expect("it is valid")
    });
    script.len() < LAUNCHER_LIMIT && ENTRY_POINT.is_match(script)
}

/// The `N` of `__version__ = "0.N.…"`.
fn minor_version(module: &str) -> Option<u32> {
    let rest = module.lines().find_map(|line| line.strip_prefix("__version__ = \"0."))?;
    rest.split('.').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &str = "import sys\nfrom hermes_cli.main import main\nif __name__ == '__main__':\n    \
        sys.argv[0] = sys.argv[0].removesuffix('.exe')\n    sys.exit(main())\n";

    #[test]
    fn every_kind_of_launcher_leads_to_its_environment() {
        let cases = [
            ("#!/v/bin/python3.11\nimport sys\n", "/v/bin/python3.11"),
            ("#!/bin/sh\n'''exec' \"/my v/bin/python\" \"$0\" \"$@\"\n", "/my v/bin/python"),
            ("#!/usr/bin/env bash\nexec /h/venv/bin/hermes \"$@\"\n", "/h/venv/bin/hermes"),
            ("#!/bin/sh\nexec '/my h/.hermes/bin/hermes' \"$@\"\n", "/my h/.hermes/bin/hermes"),
        ];
        for (script, program) in cases {
            assert_eq!(programs_named_by(script), [PathBuf::from(program)]);
        }
    }

    #[test]
    fn only_an_installers_own_script_is_an_entry_point() {
        let cases = [
            ("#!/v/bin/python3\n# -*- coding: utf-8 -*-\nimport re\n", true),
            ("#!/v/bin/python -E\n", true),
            ("#!/bin/sh\n'''exec' \"/my v/bin/python\" \"$0\" \"$@\"\n' '''\n", true),
            ("#!/usr/bin/env python3\n", false),
            ("#!/v/bin/python\nimport sys; sys.path.insert(0, '/other')\n", false),
            ("#!/bin/sh\n# /v/bin/python \nexec /other \"$@\"\n", false),
        ];
        for (head, expected) in cases {
            assert_eq!(is_entry_point(&format!("{head}{BODY}")), expected, "{head}");
        }
    }
}
