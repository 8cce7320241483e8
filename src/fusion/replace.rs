//! Replaces the plugin that Fusion has under our id, and keeps its settings.
//!
//! Fusion cannot change a plugin's path. So the old plugin is deleted, which erases its settings, and
//! the new one is registered with them. If that fails, the old one is registered again.

use std::path::{Path, PathBuf};

use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::PLUGIN;
use super::api::{Error, Fusion, Project};

/// A plugin in Fusion's list. Its first fields are those of a manifest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Plugin {
    id: String,
    pub name: String,
    pub version: String,
    description: Option<String>,
    settings_schema: Value,
    /// Its entry file.
    path: PathBuf,
    pub settings: Map<String, Value>,
    /// Whether it is enabled in the project that was asked.
    enabled: bool,
    state: String,
    error: Option<String>,
}

/// What Fusion has under our id.
pub struct Installed {
    pub plugin: Plugin,
    pub enabled_in: Vec<Project>,
}

/// Makes the package in `folder` Fusion's Hermes plugin, in every project.
pub async fn install(fusion: &Fusion, folder: &Path) -> Result<Installed, Error> {
    let ours = Plugin::of_package(folder)?;
    let before = fusion.installed().await?;
    let settings = before.as_ref().map(|before| before.plugin.settings.clone()).unwrap_or_default();
    let after =
        Installed { plugin: Plugin { settings, ..ours }, enabled_in: fusion.projects.clone() };
    if before.as_ref().is_some_and(|before| before.plugin.is_same_release(&after.plugin)) {
        fusion.enable_only(&after.enabled_in).await?;
    } else {
        fusion.replace(before.as_ref(), fusion.register(&after)).await?;
    }
    Ok(after)
}

/// Gives Fusion its bundled plugin back, for the same projects. `None` if it does not have ours.
pub async fn restore_bundled(fusion: &Fusion, folder: &Path) -> Result<Option<Installed>, Error> {
    let ours = Plugin::of_package(folder)?;
    let is_ours =
        |Installed { plugin, .. }: &Installed| plugin.name == ours.name || plugin.path == ours.path;
    let Some(before) = fusion.installed().await?.filter(is_ours) else { return Ok(None) };
    let install_bundled = async {
        // Fusion installs its bundled plugin when settings are saved while the id is free.
        let (path, body) =
            (format!("plugins/{PLUGIN}/settings"), json!({ "settings": before.plugin.settings }));
        fusion.ask::<Value>(Method::PUT, &path, fusion.projects.first(), Some(&body)).await?;
        fusion.enable_only(&before.enabled_in).await
    };
    fusion.replace(Some(&before), install_bundled).await?;
    fusion.installed().await
}

impl Plugin {
    fn is_same_release(&self, other: &Self) -> bool {
        (&self.path, &self.name, &self.version) == (&other.path, &other.name, &other.version)
    }

    fn of_package(folder: &Path) -> Result<Self, Error> {
        let unreadable = |error: &dyn std::error::Error| Error::NoManifest(error.to_string());
        let manifest =
            std::fs::read(folder.join("manifest.json")).map_err(|error| unreadable(&error))?;
        let plugin = serde_json::from_slice(&manifest).map_err(|error| unreadable(&error))?;
        Ok(Self { path: folder.join("dist").join("index.js"), ..plugin })
    }
}

impl Fusion {
    async fn installed(&self) -> Result<Option<Installed>, Error> {
        let mut installed = None;
        for project in &self.projects {
            let all: Vec<Plugin> = self.ask(Method::GET, "plugins", Some(project), None).await?;
            if let Some(plugin) = all.into_iter().find(|plugin| plugin.id == PLUGIN) {
                let enabled_here = plugin.enabled.then(|| project.clone());
                let found = installed.get_or_insert(Installed { plugin, enabled_in: Vec::new() });
                found.enabled_in.extend(enabled_here);
            }
        }
        Ok(installed)
    }

    /// Removes the present plugin and runs `add`. After a failure it puts `before` back.
    async fn replace(
        &self,
        before: Option<&Installed>,
        add: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let Err(cause) = self.remove_and(add).await else { return Ok(()) };
        let Some(before) = before else { return Err(cause) };
        Err(match self.remove_and(self.register(before)).await {
            Ok(()) => Error::RolledBack(cause.into()),
            Err(_) => {
                Error::Interrupted { cause: cause.into(), settings: json!(before.plugin.settings) }
            }
        })
    }

    async fn remove_and(&self, add: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        if self.installed().await?.is_some() {
            // Each project has loaded the plugin for itself, and deleting it stops only one of them.
            self.enable_only(&[]).await?;
            let path = format!("plugins/{PLUGIN}");
            self.ask::<Value>(Method::DELETE, &path, self.projects.first(), None).await?;
        }
        add.await
    }

    async fn register(&self, Installed { plugin, enabled_in }: &Installed) -> Result<(), Error> {
        let mut body = json!(plugin);
        body["mode"] = "register".into();
        self.ask::<Value>(Method::POST, "plugins", self.projects.first(), Some(&body)).await?;
        self.enable_only(enabled_in).await
    }

    async fn enable_only(&self, chosen: &[Project]) -> Result<(), Error> {
        for project in &self.projects {
            let is_chosen = chosen.contains(project);
            let path = format!("plugins/{PLUGIN}/{}", if is_chosen { "enable" } else { "disable" });
            let plugin: Plugin = self.ask(Method::POST, &path, Some(project), None).await?;
            if is_chosen && plugin.state == "error" {
                let reason = plugin.error.unwrap_or_default();
                return Err(Error::NotLoaded { project: project.name.clone(), reason });
            }
        }
        Ok(())
    }
}
