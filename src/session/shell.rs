//! What the companion is told about the model's commands.

use std::borrow::Cow;

use crate::hermes::Target;

/// Takes the place of Hermes's "User denied this command". The companion fills in `{reason}`.
pub const NOBODY_TO_ASK: &str = "Not run: Hermes counts this as dangerous ({reason}), and nobody \
    can be asked for approval in this session. Do not try another way. Tell the user, who can run \
    it themselves, or allow such commands by switching on the setting `yolo` (in Fusion's form for \
    the Hermes plugin: \"Run dangerous commands\").";

/// A line that gives a shell the `PATH` and `HOME` of the host again. Hermes runs a login shell,
/// which may reset the first, and in a container it moves the second into the profile.
pub fn restoring_variables(target: &Target) -> String {
    let Target { env, config, .. } = target;
    // Git for Windows converts both variables, and keeps them.
    let given = |name| {
        let value = env.setting(name).filter(|_| !cfg!(windows) && !config.overrides(name));
        shlex::try_quote(value?).ok()
    };
    let has_init_files = !config.names("terminal.shell_init_files").is_empty();
    let home_mode = [config.text("terminal.home_mode"), target.variable("TERMINAL_HOME_MODE")];
    let has_home_mode = home_mode.into_iter().flatten().any(|mode| !matches!(mode, "" | "auto"));
    line(given("PATH"), has_init_files, given("HOME").filter(|_| !has_home_mode))
}

/// The folders that the user's own init files put on `PATH` stay in front.
fn line(path: Option<Cow<'_, str>>, has_init_files: bool, home: Option<Cow<'_, str>>) -> String {
    let path = path.map(|path| {
        if has_init_files {
            format!(r#"export PATH="$PATH":{path}; "#)
        } else {
            format!(r#"export PATH={path}:"$PATH"; "#)
        }
    });
    path.into_iter().chain(home.map(|home| format!("export HOME={home}; "))).collect()
}
