//! Applies setup's edits to the text of `config.yaml`, or takes them back.

use super::config_edit::{Entry, File, Refusal, rename_key, replace_text};

pub enum Edit {
    Add(Entry),
    Remove(Entry),
    /// Of a key at the top.
    Rename(&'static str, &'static str),
    /// Of the text at a JSON pointer.
    Replace {
        pointer: &'static str,
        old: String,
        new: String,
    },
}

/// What became of a list of edits.
pub struct Edited {
    pub text: String,
    /// The edits that changed something, in words.
    pub made: Vec<String>,
    /// The edits that are left to the user, in words.
    pub refused: Vec<(String, Refusal)>,
}

impl Edit {
    fn apply(&self, yaml: &str) -> Result<String, Refusal> {
        match self {
            Self::Add(entry) => entry.add_to(yaml),
            Self::Remove(entry) => entry.remove_from(yaml),
            Self::Rename(from, to) => rename_key(yaml, from, to),
            Self::Replace { pointer, old, new } => replace_text(yaml, pointer, old, new),
        }
    }

    fn inverse(&self) -> Self {
        match self {
            Self::Add(entry) => Self::Remove(entry.clone()),
            Self::Remove(entry) => Self::Add(entry.clone()),
            Self::Rename(from, to) => Self::Rename(to, from),
            Self::Replace { pointer, old, new } => {
                Self::Replace { pointer, old: new.clone(), new: old.clone() }
            }
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Add(entry) => format!("add\n{}", entry.as_yaml().trim_end()),
            Self::Remove(entry) => format!("remove\n{}", entry.as_yaml().trim_end()),
            Self::Rename(from, to) => format!("rename `{from}` to `{to}`"),
            Self::Replace { pointer, old, new } => {
                format!("replace {old} by {new} in `{}`", pointer[1..].replace('/', "."))
            }
        }
    }
}

/// The edits in words, for a file that cannot be read.
pub fn describe(edits: &[Edit], undo: bool) -> impl Iterator<Item = String> {
    edits.iter().map(move |edit| if undo { edit.inverse().describe() } else { edit.describe() })
}

pub fn apply(edits: &[Edit], yaml: &str) -> Edited {
    let mut edited = Edited { text: yaml.into(), made: Vec::new(), refused: Vec::new() };
    for edit in edits {
        match edit.apply(&edited.text) {
            Ok(text) if text == edited.text => {}
            Ok(text) => {
                edited.text = text;
                edited.made.push(edit.describe());
            }
            Err(refusal) => edited.refused.push((edit.describe(), refusal)),
        }
    }
    edited
}

pub fn undo(edits: &[Edit], file: &File) -> Edited {
    let inverses: Vec<_> = edits.iter().rev().map(Edit::inverse).collect();
    let mut undone = apply(&inverses, &file.text);
    // A backup from which the same edits lead to this very text is better still: it also knows
    // whether the keys above an entry were there before.
    let made: Vec<_> =
        edits.iter().filter(|edit| undone.made.contains(&edit.inverse().describe())).collect();
    let leads_here = |backup: &String| {
        let step = |text: String, edit: &&Edit| edit.apply(&text).ok().filter(|next| *next != text);
        made.iter().try_fold(backup.clone(), step).is_some_and(|text| text == file.text)
    };
    if let Some(backup) = file.backups().find(leads_here) {
        undone.text = backup;
    }
    undone
}
