//! Decides when the results that a run replaces are worth keeping.

use std::path::{Component, Path};

use super::folder::Staging;
use super::{Description, MANIFEST, Results};
use crate::engine::Graph;
use crate::error::Result;

/// Sets the `earlier` results aside unless `new` ones, of the resolved manifest `text`, outdate
/// them. Returns what to tell the user.
pub(super) fn keep_if_needed(
    staging: &Staging,
    earlier: &Results,
    new: &Description,
    text: &str,
    graph: &Graph,
) -> Result<Option<String>> {
    let old = &earlier.description;
    // Results that were set aside before give way only to fuller ones of the same manifest.
    let is_outdated = |path: &Path| {
        Results::open(path).is_ok_and(|aside| {
            let is_covered = aside
                .stages()
                .all(|stage| old.has(stage) || graph.stage_named(stage).is_err());
            path.is_dir() && aside.description.manifest_path() == old.manifest_path() && is_covered
        })
    };
    let was_moved = || {
        let old_text = std::fs::read_to_string(earlier.folder.join(MANIFEST));
        old.inputs == new.inputs && old_text.is_ok_and(|old_text| old_text == text)
    };
    if old.manifest_path() != new.manifest_path() && !was_moved() {
        let path = staging.set_aside(&format!("from-{}", short_name(old, new)), is_outdated)?;
        let manifest = earlier.manifest_path();
        let manifest = manifest.canonicalize().unwrap_or(manifest);
        return Ok(Some(format!(
            "the folder held the results of {}; they are now in {}. Give each manifest its own `--out`",
            manifest.display(),
            path.display()
        )));
    }
    let is_dropped = |stage: &&str| !new.has(stage) && graph.stage_named(stage).is_ok();
    let dropped: Vec<&str> = earlier.stages().filter(is_dropped).collect();
    if new.failures > 0 && old.failures == 0 {
        staging.set_aside("last-good", is_outdated)?;
    }
    if dropped.is_empty() {
        return Ok(None);
    }
    let path = staging.set_aside("previous", is_outdated)?;
    Ok(Some(format!(
        "the earlier tables of {} are stale and were not asked for; they are now in {}",
        dropped.join(", "),
        path.display()
    )))
}

/// What tells the `old` manifest from the `new`: its name, or else its folder's.
fn short_name(old: &Description, new: &Description) -> String {
    let name = match old.manifest_folder.components().next_back() {
        Some(Component::Normal(folder)) if old.manifest == new.manifest => folder,
        _ => Path::new(&old.manifest).file_stem().unwrap_or_default(),
    };
    name.to_string_lossy().chars().take(40).collect()
}
