//! Lets a Hermes from the install script find its Python packages from a scratch home.
//!
//! Its package manager keeps them in the user's home, under `installs/KEY/environments`, and
//! `installs/KEY/facts.json` names the environment in use. In another home Hermes would download them
//! again, or refuse to start. It also refuses an environment outside its home, and puts lock files
//! beside the one that it uses. So the scratch home gets a folder of its own, with links in it.

use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};

use crate::links::link_folder;

const FACTS: &str = "facts.json";
/// Where the facts name the environment.
const ENVIRONMENT: &str = "/packages/venv/environment";

/// Gives the Hermes home `scratch` each environment of the Hermes home `users`, which is only read.
pub fn share(users: &Path, scratch: &Path) -> io::Result<()> {
    for install in fs::read_dir(users.join("installs")).into_iter().flatten().flatten() {
        let text = fs::read_to_string(install.path().join(FACTS)).unwrap_or_default();
        // Hermes will say what is wrong with facts that cannot be used.
        let mut facts: Value =
            serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        let Some(named) = facts.pointer_mut(ENVIRONMENT) else { continue };
        let Some(Ok(entries)) = named.as_str().map(fs::read_dir) else { continue };

        let state = scratch.join("installs").join(install.file_name());
        let environment = state.join("environments").join("shared").join("venv");
        fs::create_dir_all(&environment)?;
        for entry in entries {
            let entry = entry?;
            let (from, to) = (entry.path(), environment.join(entry.file_name()));
            if from.is_dir() { link_folder(&from, &to) } else { fs::copy(from, to).map(drop) }?;
        }
        *named = json!(environment);
        fs::write(state.join(FACTS), facts.to_string())?;
    }
    Ok(())
}

#[cfg(test)]
#[cfg(unix)]
mod tests {
    use super::*;

    #[test]
    fn the_environment_lies_in_the_scratch_home_and_its_packages_outlive_that() {
        let [users, scratch] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let original = users.path().join("installs/key/environments/1/venv");
        fs::create_dir_all(original.join("lib")).unwrap();
        fs::create_dir_all(users.path().join("installs/unfinished")).unwrap();
        for file in ["pyvenv.cfg", "lib/package.py"] {
            fs::write(original.join(file), file).unwrap();
        }
        let facts =
            |venv| json!({ "packages": { "venv": { "environment": venv, "extras": ["acp"] } } });
        let saved = format!("\u{feff}{}", facts(&original));
        fs::write(users.path().join("installs/key/facts.json"), saved).unwrap();

        share(users.path(), scratch.path()).unwrap();
        let shared = scratch.path().join("installs/key/environments/shared/venv");
        let written = fs::read_to_string(scratch.path().join("installs/key/facts.json")).unwrap();
        assert_eq!(written, facts(&shared).to_string());
        assert!(!shared.is_symlink());
        for file in ["pyvenv.cfg", "lib/package.py"] {
            assert_eq!(fs::read_to_string(shared.join(file)).unwrap(), file);
        }
        drop(scratch);
        assert!(original.join("lib/package.py").exists());
    }
}
