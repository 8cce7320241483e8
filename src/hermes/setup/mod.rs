//! Works out what setting up a profile, or undoing that, would change. Nothing is written until a
//! change is applied.

pub(crate) mod companion;
pub(super) mod config_edit;
mod edits;
mod files;
mod lock;
mod plan;
mod shim;
pub(crate) mod shim_plugin;
pub mod skill;
pub(crate) mod workers;

use regex::Regex;

pub use lock::lock;
pub(crate) use plan::{Change, ShimChoice};
pub use plan::{Plan, SetupRequest};
pub(crate) use shim::our_model as shim_model;

use super::{Config, Home};
use companion::Files;
use config_edit::{Entry, File, Member, Refusal};
use edits::Edit;
use skill::{Occupant, Skill};

const PLUGIN: Entry =
    Entry { path: &["plugins", "enabled"], member: Member::Item(companion::NAME) };

impl<'a> Plan<'a> {
    pub fn new(home: &'a Home, request: &SetupRequest) -> Self {
        let mut plan = Self::default();
        if !home.is_usable() {
            plan.obstacles.push(format!(
                "There is no such profile. Run `hermes profile create {}`.",
                home.profile
            ));
            return plan;
        }
        // For an undoing too, these are the edits that setup made.
        let (config, mut edits) = (Config::read(home), Vec::new());
        if request.skill {
            plan.skill(home, request);
        }
        if request.companion {
            edits.extend(plan.companion(home, request).then_some(Edit::Add(PLUGIN)));
        }
        edits.extend(workers::edits(&mut plan, &config, request));
        match request.shim {
            Some(_) if request.undo => edits.extend(shim::remove(&mut plan, home, &config)),
            Some(choice) => match shim::add(&mut plan, home, &config, request, choice) {
                Ok(more) => edits.extend(more),
                Err(obstacle) => plan.obstacles.push(obstacle),
            },
            None if request.undo => {}
            None => match shim::repair(&mut plan, home, &config, request) {
                Ok(more) => edits.extend(more),
                Err(note) => plan.notes.push(note),
            },
        }
        plan.edit(home, &edits, request.undo);
        if !plan.obstacles.is_empty() {
            plan.changes.clear();
        }
        plan
    }

    fn skill(&mut self, home: &'a Home, request: &SetupRequest) {
        let source = request.package.join("skills").join(skill::FUSION);
        let skill = Skill { name: skill::FUSION, source: &source, home };
        match (skill.occupant(), request.undo) {
            (Occupant::Nothing | Occupant::Earlier, false) => {
                self.changes.push(Change::InstallSkill { home, source });
            }
            (Occupant::Users, false) => {
                self.notes.push(format!("{} is your own, and stays.", skill.target().display()));
            }
            (_, true) if skill.is_removable() => {
                self.changes.push(Change::RemoveSkill { home, source });
            }
            _ => {}
        }
    }

    /// Returns whether the plugin's name in `config.yaml` is ours to edit.
    fn companion(&mut self, home: &'a Home, request: &SetupRequest) -> bool {
        match (companion::files(home), request.undo) {
            (Files::Users, undo) => {
                let folder = companion::folder(home);
                self.obstacles.extend(
                    (!undo).then(|| format!("{} is another plugin. Rename it.", folder.display())),
                );
                return false;
            }
            (Files::Absent | Files::Outdated, false) => {
                self.changes.push(Change::InstallCompanion(home));
            }
            (Files::Current | Files::Outdated, true) => {
                self.changes.push(Change::RemoveCompanion(home));
            }
            // The name may be that of a plugin from elsewhere.
            (Files::Absent, true) => return false,
            (Files::Current, false) => {}
        }
        if !request.undo && Config::read(home).lists("plugins.disabled", companion::NAME) {
            self.obstacles.push(format!(
                "`plugins.disabled` in config.yaml lists {}. Take it out.",
                companion::NAME
            ));
        }
        true
    }

    fn edit(&mut self, home: &Home, edits: &[Edit], undo: bool) {
        let path = home.config_path();
        let mut give_up = |edit: &str, refusal: &Refusal| {
            let path = path.display();
            let remedy = match refusal {
                Refusal::Invalid(_) => "Mend that and run this again, which will if need be",
                Refusal::Unreadable(_) | Refusal::Unsafe => "Please",
            };
            self.obstacles
                .push(format!("{path} is left alone, because {refusal}. {remedy} {edit}"));
        };
        let file = match File::read(&path) {
            Ok(file) => file,
            Err(refusal) => {
                return edits::describe(edits, undo).for_each(|edit| give_up(&edit, &refusal));
            }
        };
        let edited = if undo { edits::undo(edits, &file) } else { edits::apply(edits, &file.text) };
        for (edit, refusal) in &edited.refused {
            give_up(edit, refusal);
        }
        if edited.text != file.text {
            let made: Vec<_> =
                edited.made.iter().map(|edit| edit.replace('\n', "\n        ")).collect();
            let what = format!("edit {}:\n      {}", path.display(), made.join("\n      "));
            let key =
                Regex::new(&format!(r"{}\w+", shim::KEY_PREFIX)).expect("the pattern is valid");
            let what = key.replace_all(&what, "…").into();
            self.changes.push(Change::Edit { file, text: edited.text, what });
        }
    }
}
