//! A profile's own settings, as far as they bear on a turn. They are only ever read here.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;
use serde_saphyr::options::DuplicateKeyPolicy;

use crate::hermes::Home;

/// A `config.yaml` with every default written out has 20 kB.
const FILE_LIMIT: u64 = 4 << 20;

/// `config.yaml` and `.env`. A file that cannot be read counts as empty, as in Hermes.
#[derive(Clone, Default)]
pub struct Config {
    values: Value,
    variables: BTreeMap<String, String>,
    /// Why `config.yaml` counts as empty, if it does.
    pub problem: Option<String>,
    /// Changes whenever either file does.
    pub digest: u64,
}

impl Config {
    pub fn read(home: &Home) -> Self {
        let yaml = match read_text(&home.config_path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            read => read.map_err(|error| error.to_string()),
        };
        // Hermes reads a `.env` in UTF-16 or Latin-1 too. Names are ASCII, and survive either.
        let dotenv = read_bytes(&home.folder.join(".env")).unwrap_or_default();
        Self::of_texts(&yaml, &encoding_rs::UTF_8.decode(&dotenv).0)
    }

    pub fn of_texts(yaml: &Result<String, String>, dotenv: &str) -> Self {
        let values = yaml.as_deref().map_err(Clone::clone).and_then(parse);
        Self {
            problem: values.as_ref().err().cloned(),
            values: values.unwrap_or_default(),
            variables: parse_dotenv(dotenv),
            digest: crate::digest::of(&(yaml, dotenv)),
        }
    }

    /// The value at a path such as `agent.system_prompt`, or null.
    pub fn get(&self, path: &str) -> &Value {
        path.split('.').fold(&self.values, |value, key| &value[key])
    }

    /// Whether the user has given a key a value that switches something on.
    pub fn sets(&self, path: &str) -> bool {
        match self.get(path) {
            Value::Null => false,
            Value::String(text) => !text.trim().is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(fields) => !fields.is_empty(),
            Value::Bool(_) | Value::Number(_) => true,
        }
    }

    /// The names in a list, which people also write as one name or with commas.
    pub fn names(&self, path: &str) -> Vec<&str> {
        match self.get(path) {
            Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
            Value::String(text) => text.split(',').map(str::trim).collect(),
            _ => Vec::new(),
        }
    }

    pub fn text(&self, path: &str) -> Option<&str> {
        self.get(path).as_str().map(str::trim).filter(|text| !text.is_empty())
    }

    pub fn lists(&self, path: &str, item: &str) -> bool {
        self.get(path).as_array().is_some_and(|items| items.iter().any(|listed| listed == item))
    }

    pub fn model(&self) -> Option<&str> {
        self.text("model.default").or_else(|| self.text("model"))
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    /// Whether `.env` sets this variable, and so overrides the value that Hermes is started with.
    pub fn overrides(&self, variable: &str) -> bool {
        self.variables.contains_key(variable)
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }
}

/// Shows no values: they hold secrets.
impl fmt::Debug for Config {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Config").field("digest", &self.digest).finish_non_exhaustive()
    }
}

/// Reads YAML as Python does: of two equal keys, the last wins.
pub(crate) fn parse(yaml: &str) -> Result<Value, String> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // An excerpt of the file may hold a key.
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(yaml.trim_start_matches('\u{feff}'), options)
        .map_err(|error| error.to_string())
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(&*read_bytes(path)?)
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(FILE_LIMIT + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > FILE_LIMIT {
        return Err(io::Error::other(format!("it is larger than {} MiB", FILE_LIMIT >> 20)));
    }
    Ok(bytes)
}

/// Hermes skips a line that it cannot read and keeps the others, where the library gives up.
fn parse_dotenv(text: &str) -> BTreeMap<String, String> {
    let by_line = |_| text.split(['\r', '\n']).flat_map(dotenvor::parse_str).flatten().collect();
    let entries = dotenvor::parse_str(text).unwrap_or_else(by_line);
    entries.into_iter().map(|entry| (entry.key, entry.value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_read_alike_however_they_were_saved() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home { profile: "default".into(), folder: folder.path().into() };
        let yaml = "\u{feff}# mine\r\nmodel: old\r\nmodel:\r\n  default: new # this one\r\n";
        std::fs::write(home.config_path(), yaml).unwrap();
        std::fs::write(folder.path().join(".env"), "\u{feff}export A=1\r\n# B=2\r\n C = 3")
            .unwrap();
        let config = Config::read(&home);
        assert_eq!(config.model(), Some("new"));
        assert_eq!(["A", "B", "C"].map(|name| config.overrides(name)), [true, false, true]);
    }

    #[test]
    fn dotenv_gives_the_variables_that_hermes_sees() {
        let utf16 = "\u{feff}A=/my work\r\n".encode_utf16().flat_map(u16::to_le_bytes);
        let cases: [&[u8]; 6] = [
            b"# caf\xe9\nA=/my work\n",
            &utf16.collect::<Vec<_>>(),
            b"NAME=it's me\nA='/my work' # mine\n",
            b"no variable at all\nB=\"never closed\nexport A = /my work\n",
            b"A=\"/my work\"\nKEY=\"one\nA=inside\n\"\n",
            b"A=earlier\rA=/my work",
        ];
        for dotenv in cases {
            let folder = tempfile::tempdir().unwrap();
            std::fs::write(folder.path().join(".env"), dotenv).unwrap();
            let config = Config::read(&Home { profile: "a".into(), folder: folder.path().into() });
            assert_eq!(config.variable("A"), Some("/my work"), "{}", dotenv.escape_ascii());
        }
    }
}
