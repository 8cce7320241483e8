//! A private folder for each session, inside a temporary folder that other users share.

use std::io;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::process::Environment;

/// File systems allow 255 bytes in a name.
const NAME_LIMIT: usize = 200;

/// Makes `TMP/NAME/CWD/SESSION/scratchpad`, the layout that Claude Code uses.
pub fn create(env: &Environment, name: &str, cwd: &str, session: &str) -> io::Result<PathBuf> {
    let variables = ["CLAUDE_CODE_TMPDIR", "TMPDIR", "TMP", "TEMP"];
    let root = variables.into_iter().find_map(|name| env.setting(name)).unwrap_or("/tmp");
    let mut path = std::path::absolute(env.expand_home(root))?;
    std::fs::create_dir_all(&path)?;
    for name in [name, &flatten(cwd), &session_folder(session), "scratchpad"] {
        path.push(name);
        claim(&path)?;
    }
    #[cfg(unix)]
    std::fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    Ok(path)
}

/// A path as one name. It counts in UTF-16, as the JavaScript programs with this layout do.
fn flatten(path: &str) -> String {
    let letter = |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).unwrap_or(b'-');
    let flat: String = path.encode_utf16().map(letter).map(char::from).collect();
    if flat.len() > NAME_LIMIT { format!("{}-{}", &flat[..NAME_LIMIT], hash(path)) } else { flat }
}

/// The id itself, unless it could be more than a name.
fn session_folder(id: &str) -> String {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain && (1..=NAME_LIMIT).contains(&id.len()) { id.to_owned() } else { hash(id) }
}

fn hash(text: &str) -> String {
    let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(text).into();
    format!("{:08x}", u32::from_be_bytes([a, b, c, d]))
}

#[cfg(unix)]
fn claim(folder: &Path) -> io::Result<()> {
    claim_for(nix::unistd::geteuid().as_raw(), folder)
}

/// Makes `folder`, or checks that no one but `user` decides what is found there.
#[cfg(unix)]
fn claim_for(user: u32, folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};

    match std::fs::DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        made => return made,
    }
    let (entry, target) = (folder.symlink_metadata()?, folder.metadata()?);
    // Without the sticky bit, whoever may write to a folder may swap what is in it.
    let is_open_to_all = target.mode() & 0o1002 == 0o0002;
    if entry.uid() == user && target.uid() == user && target.is_dir() && !is_open_to_all {
        return Ok(());
    }
    Err(io::Error::other(format!("{} is not a folder of this user's alone", folder.display())))
}

/// Each user of Windows has a temporary folder of their own.
#[cfg(windows)]
fn claim(folder: &Path) -> io::Result<()> {
    std::fs::create_dir_all(folder)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_long_path_is_cut_and_told_apart_by_its_hash() {
        assert_eq!(flatten("/home/a b/项目😀"), "-home-a-b-----");
        let long = "x".repeat(201);
        assert_eq!(flatten(&long), format!("{}-{}", &long[..200], hash(&long)));
        assert_eq!(hash("abc"), "ba7816bf");
    }

    #[cfg(unix)]
    #[test]
    fn only_its_owner_may_use_a_link_or_a_folder() {
        let root = tempfile::tempdir().unwrap();
        let (folder, link) = (root.path().join("folder"), root.path().join("link"));
        claim(&folder).unwrap();
        std::os::unix::fs::symlink(&folder, &link).unwrap();
        let me = nix::unistd::geteuid().as_raw();
        for path in [&folder, &link] {
            assert!(claim_for(me, path).is_ok());
            assert!(claim_for(me + 1, path).is_err());
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_session_id_gives_one_plain_name(id in "[./\\\\a\\PC]{0,300}") {
            let name = session_folder(&id);
            prop_assert_eq!(Path::new(&name).file_name(), Some(name.as_ref()));
            prop_assert!(name.len() <= NAME_LIMIT);
        }
    }
}
