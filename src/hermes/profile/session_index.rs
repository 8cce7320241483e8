//! The sessions that we have begun in a profile, and what each was for.
//!
//! Hermes's store cannot tell them from an editor's, and a title is the user's to change. The index
//! is a file with one JSON object on each line.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::store::Summary;
use crate::blocking::unblock;
use crate::hermes::{Home, Store};

const VERSION: u32 = 1;
/// Some 25,000 sessions. Beyond it, the older half is forgotten.
const FILE_LIMIT: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub id: String,
    pub task_id: Option<String>,
    pub purpose: Option<String>,
    pub cwd: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    #[serde(flatten)]
    entry: Entry,
}

/// A session that Hermes still has.
#[derive(Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub entry: Entry,
    pub profile: String,
    #[serde(flatten)]
    pub summary: Summary,
}

/// A failure costs the session its place in the list, and nothing else.
pub async fn add(home: &Home, entry: Entry) {
    let path = path(home);
    if let Err(error) = unblock(move || append(&path, entry)).await {
        tracing::warn!(%error, "the session was not added to the index");
    }
}

/// The sessions of these profiles, the one used longest ago first.
pub async fn list(homes: &[Home]) -> io::Result<Vec<Listed>> {
    let mut all = Vec::new();
    for home in homes {
        let (path, store) = (path(home), Store::of(home));
        let unreadable = |path: &Path| format!("{} cannot be read", path.display());
        let entries = match tokio::fs::read(&path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => return Err(io::Error::other(format!("{}: {error}", unreadable(&path)))),
            Ok(bytes) => parse(&String::from_utf8_lossy(&bytes)),
        };
        let ids = entries.iter().map(|entry| entry.id.clone()).collect();
        let summaries = match store.summaries(ids).await {
            None if store.path().exists() => {
                let problem = format!("{}; run `hermes doctor`", unreadable(store.path()));
                return Err(io::Error::other(problem));
            }
            summaries => summaries.unwrap_or_default(),
        };
        all.extend(entries.into_iter().zip(summaries).filter_map(|(entry, summary)| {
            Some(Listed { entry, profile: home.profile.clone(), summary: summary? })
        }));
    }
    all.sort_by(|a, b| a.summary.last_active.cmp(&b.summary.last_active));
    Ok(all)
}

fn path(home: &Home) -> PathBuf {
    home.own_folder().join("sessions.jsonl")
}

fn append(path: &Path, entry: Entry) -> io::Result<()> {
    // Only Hermes makes a profile's folder, so no parent is made here.
    let _ = path.parent().map(fs::create_dir);
    let mut file = File::options().create(true).read(true).append(true).open(path)?;
    // Another host holds the lock for microseconds, and only its trimming could cost us a line.
    let is_alone = file.try_lock().is_ok();
    // The line end comes first, so that a line which a crash has cut spoils no other.
    let line = format!("\n{}", serde_json::to_string(&Line { version: VERSION, entry })?);
    if is_alone && file.metadata()?.len() > FILE_LIMIT as u64 {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        file.set_len(0)?;
        file.write_all(&bytes[bytes.len() - FILE_LIMIT / 2..])?;
    }
    file.write_all(line.as_bytes())
}

/// The first entry of each session. A line that is broken, or of another version, is passed over.
fn parse(text: &str) -> Vec<Entry> {
    let mut seen = HashSet::new();
    (text.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok()))
        .filter(|line| line.version == VERSION && seen.insert(line.entry.id.clone()))
        .map(|line| line.entry)
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entry(id: &str) -> Entry {
        Entry { id: id.into(), task_id: Some("FN-1".into()), purpose: None, cwd: "/a".into() }
    }

    #[test]
    fn version_one_is_read_and_another_is_passed_over() {
        let line = r#"{"version":1,"id":"a","taskId":"FN-1","purpose":null,"cwd":"/a"}"#;
        let later = line.replace("1,", "2,").replace("\"a\"", "\"b\"");
        assert_eq!(parse(&format!("{line}\r\n{later}\n{line}")), [entry("a")]);
    }

    #[test]
    fn a_full_index_forgets_its_older_half() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("index");
        let ids: Vec<_> = (0..6).map(|number| number.to_string().repeat(900_000)).collect();
        for id in &ids {
            append(&path, entry(id)).unwrap();
        }
        let kept = parse(&fs::read_to_string(path).unwrap());
        assert!(kept.iter().map(|entry| &entry.id).eq(&ids[3..]));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_entry_is_read_back_after_any_damage(damage in "(?s:.){0,20}", id in "(?s:.){0,20}") {
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, damage).unwrap();
            append(file.path(), entry(&id)).unwrap();
            prop_assert_eq!(parse(&fs::read_to_string(&file).unwrap()), [entry(&id)]);
        }
    }
}
