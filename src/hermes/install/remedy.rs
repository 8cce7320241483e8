//! The command that installs Hermes, or mends it in the way that it was installed.
//!
//! Hermes's makers publish it through their install script. What pip and Homebrew offer stopped at
//! 0.19, so a command for either would give an old release, or put one in front of a newer one.

use std::path::{Path, PathBuf};

use crate::hermes::Install;
pub use crate::hermes::error::INSTALL;

const WITH_EXTRAS: &str = "\"hermes-agent[acp,mcp]\"";

/// Adds the `acp` and `mcp` extras, and keeps the release.
pub fn add_extras(install: &Install) -> String {
    Method::of(install).add_extras()
}

/// Repairs a Hermes that does not start.
pub fn repair(install: &Install) -> String {
    Method::of(install).repair()
}

/// How a copy of Hermes came onto this machine.
#[derive(Debug)]
enum Method {
    /// By the install script, whose later releases bring a package manager, `hermes pm`.
    Script {
        has_package_manager: bool,
    },
    /// A clone that the user installed into a virtual environment inside it.
    Checkout {
        folder: PathBuf,
        venv: Venv,
    },
    Pipx,
    UvTool(Venv),
    Pip(Venv),
    Homebrew,
    Unknown,
}

#[derive(Debug)]
struct Venv {
    python: PathBuf,
    /// One that uv made has none.
    has_pip: bool,
}

impl Method {
    fn of(install: &Install) -> Self {
        Self::detect(install.paths(), &Path::exists)
    }

    /// Looks for each installer's own file in the folders above `paths`.
    fn detect<'a>(paths: impl Iterator<Item = &'a Path>, exists: &dyn Fn(&Path) -> bool) -> Self {
        let folders: Vec<_> = paths.flat_map(Path::ancestors).collect();
        let holds = |folder: &Path, name: &str| exists(&folder.join(name));
        let with = |name: &str| folders.iter().copied().find(|folder| holds(folder, name));
        let is_source = |folder: &&Path| {
            holds(folder, "pyproject.toml")
                && (holds(folder, "hermes_cli") || holds(folder, "hermes_agent"))
        };
        let source = folders.iter().copied().find(is_source);
        let venv = with("pyvenv.cfg").map(|folder| {
            let [python, pip] = if cfg!(windows) {
                [r"Scripts\python.exe", r"Scripts\pip.exe"]
            } else {
                ["bin/python", "bin/pip"]
            };
            Venv { python: folder.join(python), has_pip: holds(folder, pip) }
        });
        let is_scripts =
            |folder| holds(folder, ".install_method") || holds(folder, "install-stamp.json");
        match (source, venv) {
            (Some(folder), Some(venv)) if !is_scripts(folder) => {
                Self::Checkout { folder: folder.into(), venv }
            }
            (Some(folder), _) => Self::Script {
                has_package_manager: holds(folder, "pm") || holds(folder, "hermes_agent/pm"),
            },
            _ if folders.iter().any(|folder| folder.ends_with("Cellar/hermes-agent")) => {
                Self::Homebrew
            }
            _ if with("pipx_metadata.json").is_some() => Self::Pipx,
            (_, Some(venv)) if with("uv-receipt.toml").is_some() => Self::UvTool(venv),
            (_, Some(venv)) => Self::Pip(venv),
            (None, None) => Self::Unknown,
        }
    }

    fn add_extras(&self) -> String {
        match self {
            Self::Script { has_package_manager: true } => {
                "hermes pm install --extra acp --extra mcp".into()
            }
            Self::Checkout { folder, venv } => {
                venv.install(&format!("--editable \"{}[acp,mcp]\"", folder.display()))
            }
            Self::Pipx => format!("pipx runpip hermes-agent install {WITH_EXTRAS}"),
            Self::UvTool(venv) | Self::Pip(venv) => venv.install(WITH_EXTRAS),
            // An update brings both extras. Where Hermes cannot update itself, it says what does.
            Self::Script { .. } | Self::Unknown => "hermes update".into(),
            // The formula cannot be added to, and would stay in front of a new Hermes on PATH.
            Self::Homebrew => format!("brew uninstall hermes-agent; {INSTALL}"),
        }
    }

    fn repair(&self) -> String {
        match self {
            Self::Script { .. } | Self::Unknown => INSTALL.into(),
            Self::Checkout { .. } => self.add_extras(),
            Self::Pipx => "pipx reinstall hermes-agent".into(),
            Self::UvTool(_) => "uv tool upgrade --reinstall hermes-agent".into(),
            Self::Pip(venv) => venv.install(&format!("--force-reinstall {WITH_EXTRAS}")),
            Self::Homebrew => "brew reinstall hermes-agent".into(),
        }
    }
}

impl Venv {
    fn install(&self, arguments: &str) -> String {
        let python = self.python.display();
        if self.has_pip {
            format!("\"{python}\" -m pip install {arguments}")
        } else {
            format!("uv pip install --python \"{python}\" {arguments}")
        }
    }
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    /// The commands for a launcher in `/h/v/bin`, where only `files` exist below `/h`.
    fn commands(files: &str) -> [String; 2] {
        let exists = |path: &Path| files.split(' ').any(|file| path == Path::new("/h").join(file));
        let method = Method::detect([Path::new("/h/v/bin/hermes")].into_iter(), &exists);
        [method.add_extras(), method.repair()]
            .map(|command| command.replace(INSTALL, "INSTALL").replace(WITH_EXTRAS, "EXTRAS"))
    }

    #[test]
    fn each_way_of_installing_gets_its_own_commands() {
        let editable = r#""/h/v/bin/python" -m pip install --editable "/h[acp,mcp]""#;
        let cases = [
            (
                "pyproject.toml hermes_cli .install_method v/pyvenv.cfg",
                ["hermes update", "INSTALL"],
            ),
            (
                "pyproject.toml hermes_cli install-stamp.json pm v/pyvenv.cfg",
                ["hermes pm install --extra acp --extra mcp", "INSTALL"],
            ),
            ("pyproject.toml hermes_cli v/pyvenv.cfg v/bin/pip", [editable, editable]),
            (
                "v/pyvenv.cfg v/pipx_metadata.json",
                ["pipx runpip hermes-agent install EXTRAS", "pipx reinstall hermes-agent"],
            ),
            (
                "v/pyvenv.cfg v/uv-receipt.toml",
                [
                    r#"uv pip install --python "/h/v/bin/python" EXTRAS"#,
                    "uv tool upgrade --reinstall hermes-agent",
                ],
            ),
            (
                // The project above the environment is the user's own.
                "pyproject.toml v/pyvenv.cfg v/bin/pip",
                [
                    r#""/h/v/bin/python" -m pip install EXTRAS"#,
                    r#""/h/v/bin/python" -m pip install --force-reinstall EXTRAS"#,
                ],
            ),
            ("nothing", ["hermes update", "INSTALL"]),
        ];
        for (files, expected) in cases {
            assert_eq!(commands(files), expected, "{files}");
        }
    }

    #[test]
    fn homebrew_is_told_by_its_cellar_and_not_by_its_python() {
        let repair = |path| Method::detect([Path::new(path)].into_iter(), &|_| false).repair();
        let formula = "/opt/homebrew/Cellar/hermes-agent/0.19.0/libexec/bin/hermes";
        assert_eq!(repair(formula), "brew reinstall hermes-agent");
        assert_eq!(repair("/opt/homebrew/Cellar/python@3.13/3.13.1/bin/python3"), INSTALL);
    }
}
