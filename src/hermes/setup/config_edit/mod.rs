//! Adds, removes, renames or changes one entry of a user's `config.yaml`, and leaves every other byte alone.
//!
//! YAML has too many styles to be sure of an edit from its text. So edits are only proposed, and
//! one is taken if the result parses to exactly the old values plus the change.

mod proposals;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde_json::Value;

use super::files;
use crate::hermes::profile::config;

/// Something that belongs in a config file.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The keys that lead to the list or mapping that holds it.
    pub path: &'static [&'static str],
    pub member: Member,
}

#[derive(Clone, Debug)]
pub enum Member {
    Item(&'static str),
    Pair(&'static str, Value),
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("it is not valid YAML: {0}")]
    Invalid(String),
    #[error("it cannot be edited without changing something else")]
    Unsafe,
}

impl Entry {
    /// `yaml` with this entry. A pair whose key is there already stays as the user has it.
    pub fn add_to(&self, yaml: &str) -> Result<String, Refusal> {
        let mut wanted = config::parse(yaml).map_err(Refusal::Invalid)?;
        if self.is_in(&wanted) {
            return Ok(yaml.into());
        }
        self.insert(&mut wanted).ok_or(Refusal::Unsafe)?;
        let mut proposals = proposals::additions(yaml, self).into_iter();
        proposals.find(|text| config::parse(text).as_ref() == Ok(&wanted)).ok_or(Refusal::Unsafe)
    }

    /// `yaml` without this entry, and without the keys that held nothing else.
    pub fn remove_from(&self, yaml: &str) -> Result<String, Refusal> {
        let mut wanted = config::parse(yaml).map_err(Refusal::Invalid)?;
        if !self.is_in(&wanted) {
            return Ok(yaml.into());
        }
        match (self.holder(&mut wanted), &self.member) {
            (Some(Value::Array(items)), Member::Item(item)) => items.retain(|other| other != item),
            (Some(Value::Object(pairs)), Member::Pair(key, _)) => drop(pairs.shift_remove(*key)),
            _ => return Err(Refusal::Unsafe),
        }
        let wanted = pruned(wanted, self.path);
        let fits =
            |text: &String| config::parse(text).is_ok_and(|got| pruned(got, self.path) == wanted);
        proposals::removals(yaml, self).into_iter().find(fits).ok_or(Refusal::Unsafe)
    }

    /// The lines to add by hand.
    pub fn as_yaml(&self) -> String {
        proposals::block(self, 0, 0, "\n")
    }

    fn is_in(&self, values: &Value) -> bool {
        let holder = self.path.iter().fold(values, |value, key| &value[key]);
        match &self.member {
            Member::Item(item) => {
                holder.as_array().is_some_and(|items| items.iter().any(|other| other == item))
            }
            Member::Pair(key, _) => holder.get(key).is_some(),
        }
    }

    fn holder<'v>(&self, values: &'v mut Value) -> Option<&'v mut Value> {
        self.path.iter().try_fold(values, |value, key| {
            (value.is_null() || value.is_object()).then(|| &mut value[key])
        })
    }

    fn insert(&self, values: &mut Value) -> Option<()> {
        match (self.holder(values)?, &self.member) {
            (holder @ Value::Null, Member::Item(item)) => *holder = [*item].into(),
            (Value::Array(items), Member::Item(item)) => items.insert(0, (*item).into()),
            (holder @ (Value::Null | Value::Object(_)), Member::Pair(key, value)) => {
                holder[key] = value.clone();
            }
            _ => return None,
        }
        Some(())
    }
}

/// `yaml` with a key at its top renamed, if it has that key. The value keeps its place and comments.
pub fn rename_key(yaml: &str, from: &str, to: &str) -> Result<String, Refusal> {
    let mut wanted = config::parse(yaml).map_err(Refusal::Invalid)?;
    let Some(pairs) = wanted.as_object_mut() else { return Ok(yaml.into()) };
    let Some(value) = pairs.shift_remove(from) else { return Ok(yaml.into()) };
    if pairs.insert(to.into(), value).is_some() {
        return Err(Refusal::Unsafe);
    }
    let mut proposals = proposals::renamings(yaml, from, to);
    proposals.find(|text| config::parse(text).as_ref() == Ok(&wanted)).ok_or(Refusal::Unsafe)
}

/// `yaml` with the text `old` at a JSON pointer replaced by `new`. The lines around it stay.
pub fn replace_text(yaml: &str, pointer: &str, old: &str, new: &str) -> Result<String, Refusal> {
    let mut wanted = config::parse(yaml).map_err(Refusal::Invalid)?;
    let Some(value) = wanted.pointer_mut(pointer).filter(|value| *value == old) else {
        return Ok(yaml.into());
    };
    *value = new.into();
    let mut proposals = proposals::replacements(yaml, old, new);
    proposals.find(|text| config::parse(text).as_ref() == Ok(&wanted)).ok_or(Refusal::Unsafe)
}

/// Along `path`, an empty collection, a null and no key at all mean the same to Hermes.
fn pruned(mut value: Value, path: &[&str]) -> Value {
    if let (Value::Object(pairs), [key, rest @ ..]) = (&mut value, path)
        && let Some(inner) = pairs.shift_remove(*key).map(|inner| pruned(inner, rest))
        && !inner.is_null()
    {
        pairs.insert((*key).into(), inner);
    }
    let is_empty = value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(serde_json::Map::is_empty);
    if is_empty { Value::Null } else { value }
}

/// A config file as it was read.
pub struct File {
    /// Where it really is, behind any link.
    path: PathBuf,
    pub text: String,
}

impl File {
    /// A missing file reads as empty.
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        match fs::canonicalize(path) {
            Ok(path) => Ok(Self { text: config::read_text(&path)?, path }),
            Err(error) if error.kind() == io::ErrorKind::NotFound && !path.is_symlink() => {
                Ok(Self { path: path.into(), text: String::new() })
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The texts of earlier backups.
    pub fn backups(&self) -> impl Iterator<Item = String> {
        let first = self.first_backup();
        let numbered = (1..u32::MAX)
            .map(|number| format!("{}.{number}", self.first_backup().display()).into());
        std::iter::once(first)
            .chain(numbered)
            .map_while(|path: PathBuf| config::read_text(&path).ok())
    }

    /// Replaces the file in one step, and returns where its old text is kept.
    pub fn replace(&self, text: &str) -> io::Result<Option<PathBuf>> {
        let original = fs::metadata(&self.path).ok();
        let mut backup = None;
        if let Some(original) = &original {
            if original.permissions().readonly() {
                return Err(io::Error::other("it is read-only"));
            }
            if config::read_text(&self.path)? != self.text {
                return Err(io::Error::other("it has changed meanwhile; try again"));
            }
            let path = backup.insert(files::vacant(&self.first_backup()));
            files::write(path, self.text.as_bytes(), Some(original))?;
        }
        fs::create_dir_all(files::parent_of(&self.path)?)?;
        files::write(&self.path, text.as_bytes(), original.as_ref())?;
        Ok(backup)
    }

    /// Takes back a [`Self::replace`] that returned `backup`.
    pub fn restore(&self, backup: Option<&Path>) -> io::Result<()> {
        backup.map_or_else(|| fs::remove_file(&self.path), |backup| fs::rename(backup, &self.path))
    }

    fn first_backup(&self) -> PathBuf {
        format!("{}.fusion.bak", self.path.display()).into()
    }
}
