//! Switches off the model calls that Hermes would make beside a turn, where they would be wasted.

use super::Setup;
use super::overlay::Overlay;

const TITLES: &str = "auxiliary.title_generation.enabled";
/// After this many turns, or rounds of tools, Hermes reviews the conversation. 0 is never.
const REVIEW_INTERVALS: [&str; 2] = ["memory.nudge_interval", "skills.creation_nudge_interval"];

/// `set` is the transport's way to lay a value over a key that the user may have set.
pub fn switch_off(
    setup: &Setup,
    overlay: &mut Overlay,
    set: fn(&mut Overlay, &'static str, u8) -> bool,
) {
    if setup.title.is_some() && setup.target.config.get(TITLES) != false {
        overlay.replace_default(TITLES, false);
    }
    // The companion holds a review back itself.
    if !setup.may_review && setup.companion().is_none() {
        for key in REVIEW_INTERVALS.into_iter().filter(|key| setup.target.config.get(key) != 0) {
            set(overlay, key, 0);
        }
    }
}
