//! What a session must be like, and how the gateway's account of it differs. It does no I/O.

use std::path::PathBuf;

use super::snapshot::{Info, SERVER_TOOLSETS};

#[derive(Clone, Debug, Default)]
pub struct Expected {
    /// What `hermes chat -q` would get with the session's settings: its model, its thinking level,
    /// and all the toolsets that the profile allows.
    pub chat: Info,
    pub folder: PathBuf,
    pub yolo: bool,
}

/// A difference that adds a capability or changes the model, and so forbids a turn.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Difference {
    #[error("would use the model \"{found}\" instead of \"{asked}\"")]
    Model { asked: String, found: String },
    #[error("would use the provider \"{found}\" instead of \"{asked}\"")]
    Provider { asked: String, found: String },
    #[error("would work in another folder than the session's")]
    Folder,
    #[error("adds the toolset \"{0}\", which the profile leaves out for `cli`")]
    Toolset(String),
    #[error("does not say which toolsets the session has")]
    UnknownToolsets,
    #[error("would run dangerous commands without `yolo`")]
    Yolo,
}

impl Expected {
    pub fn model_difference(&self, info: &Info) -> Option<Difference> {
        let model = self.chat.model.clone().filter(|_| self.chat.model != info.model);
        if let Some(asked) = model {
            return Some(Difference::Model {
                asked,
                found: info.model.clone().unwrap_or_default(),
            });
        }
        let (asked, found) = (self.provider()?, info.provider.as_deref().unwrap_or_default());
        let plain = |name: &str| name.trim_start_matches("custom:").to_lowercase();
        (plain(asked) != plain(found))
            .then(|| Difference::Provider { asked: asked.into(), found: found.into() })
    }

    /// `asked` are the toolsets that the session was created with.
    pub fn capability_difference(&self, info: &Info, asked: &[String]) -> Option<Difference> {
        let allowed = &self.chat.enabled_toolsets;
        let is_added =
            |name: &&String| !allowed.contains(name) && !name.starts_with(SERVER_TOOLSETS);
        if let Some(added) = info.enabled_toolsets.iter().find(is_added) {
            Some(Difference::Toolset(added.clone()))
        } else if info.enabled_toolsets.is_empty()
            && asked.iter().any(|name| allowed.contains(name))
        {
            Some(Difference::UnknownToolsets)
        } else if !self.is_folder_of(info) {
            Some(Difference::Folder)
        } else {
            (info.yolo && !self.yolo).then_some(Difference::Yolo)
        }
    }

    pub fn is_folder_of(&self, info: &Info) -> bool {
        info.cwd.as_ref() == Some(&self.folder)
    }

    /// `None` if the choice is left to Hermes.
    pub fn provider(&self) -> Option<&str> {
        self.chat.provider.as_deref().filter(|name| !matches!(*name, "" | "auto"))
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::{Value, json};

    use super::*;

    fn info(changes: &Value) -> Info {
        let mut info = json!({
            "model": "m", "provider": "custom:mine", "cwd": "/work", "enabled_toolsets": ["file", "todo"],
        });
        info.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Info::deserialize(info).unwrap()
    }

    #[test]
    fn only_another_model_or_a_further_capability_is_a_difference() {
        let expected = Expected { chat: info(&json!({})), folder: "/work".into(), yolo: false };
        let cases = [
            (json!({ "provider": "Mine", "cwd": "/work/", "yolo": null }), None),
            (json!({ "enabled_toolsets": ["file", "mcp-editor_fusion_0123abcd"] }), None),
            (json!({ "model": "other" }), Some("the model \"other\"")),
            (json!({ "model": null }), Some("the model \"\"")),
            (json!({ "provider": "custom" }), Some("the provider \"custom\"")),
            (json!({ "enabled_toolsets": ["file", "terminal"] }), Some("\"terminal\"")),
            (json!({ "enabled_toolsets": null }), Some("does not say")),
            (json!({ "cwd": "/" }), Some("another folder")),
            (json!({ "cwd": null }), Some("another folder")),
            (json!({ "yolo": true }), Some("without `yolo`")),
        ];
        for (changes, words) in cases {
            let info = info(&changes);
            let found = (expected.model_difference(&info))
                .or_else(|| expected.capability_difference(&info, &["file".into()]));
            assert_eq!(found.is_some(), words.is_some(), "{changes}");
            assert!(found.is_none_or(|found| found.to_string().contains(words.unwrap())));
        }
    }

    #[test]
    fn a_provider_that_is_left_to_hermes_may_be_any() {
        let expected =
            Expected { chat: info(&json!({ "provider": "auto" })), ..Expected::default() };
        assert_eq!(expected.model_difference(&info(&json!({ "provider": "nous" }))), None);
    }
}
