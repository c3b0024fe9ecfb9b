//! Finds files that have been cut to nothing, as `helm template > app.yaml` leaves one when Helm fails.
//!
//! An empty file is valid YAML, so without this check its objects would be taken for removed on purpose.

use anyhow::Result;

use super::findings::Doubt;
use crate::{
    git::{File, Files, Revision},
    object::Cluster,
    plan::{Finder, Origin, Plan, Version, is_data_file, yaml},
};

/// None for a file that is not readable text.
fn text_of(files: &Files<'_>, file: &File) -> Result<Option<String>> {
    Ok(files.read(file)?.ok().and_then(|bytes| yaml::decode(&bytes)))
}

/// Whether the file is there, with nothing in it but blanks, comments and separators.
pub fn holds_no_document(files: &Files<'_>, path: &str) -> Result<bool> {
    let Ok(file) = files.file(path) else { return Ok(false) };
    Ok(text_of(files, &file)?.is_some_and(|text| yaml::parse(path, &text).is_empty()))
}

/// Any plain text parses as one long string, so only a mapping or a list counts.
fn holds_a_document(files: &Files<'_>, path: &str) -> Result<bool> {
    let Ok(file) = files.file(path) else { return Ok(false) };
    let documents = yaml::parse(path, &text_of(files, &file)?.unwrap_or_default());
    Ok(documents.iter().flatten().any(|document| document.value.is_object() || document.value.is_array()))
}

/// The doubt about a plan that drops objects of the version in force, if one of its files has been emptied.
///
/// `since` is the commit of that version. If history no longer has it, nothing shows that a file was always empty,
/// so any empty file is doubted.
pub fn doubt_about_inputs(
    plan: &Plan,
    in_force: &Version,
    files: &Files<'_>,
    since: Option<&Revision<'_>>,
) -> Result<Option<Doubt>> {
    if let Some(path) = lost_values(plan, in_force, files, since)? {
        return Ok(Some(Doubt::ValuesLost(path)));
    }
    let Some(version) = plan.version.as_ref().ok().filter(|version| drops_objects(in_force, version)) else {
        return Ok(None);
    };
    if let Some(since) = since.filter(|_| plan.selects_clusters)
        && let Some(doubt) = lost_cluster(in_force, version, files, since)?
    {
        return Ok(Some(doubt));
    }
    let empty = empty_inputs(plan, files)?;
    if empty.is_empty() {
        return Ok(None);
    }
    let Some(since) = since else { return Ok(empty.into_iter().next().map(Doubt::Emptied)) };
    let before = since.files()?;
    for path in empty {
        if holds_a_document(&before, &path)? {
            return Ok(Some(Doubt::Emptied(path)));
        }
    }
    Ok(None)
}

/// A target that is no longer selected, and whose `Cluster` document was in a file that is now empty or garbled.
fn lost_cluster(in_force: &Version, new: &Version, files: &Files<'_>, since: &Revision<'_>) -> Result<Option<Doubt>> {
    let is_dropped = |cluster: &Cluster| in_force.targets.contains_key(cluster) && !new.targets.contains_key(cluster);
    if !in_force.targets.keys().any(is_dropped) {
        return Ok(None);
    }
    let before = Finder::default().find(&since.files()?, "")?.clusters;
    for cluster in before.into_iter().filter(|cluster| is_dropped(&cluster.name)) {
        if holds_no_document(files, &cluster.file)? {
            return Ok(Some(Doubt::Emptied(cluster.file)));
        }
        if let Some(problem) = Finder::garbled(files, &cluster.file)? {
            return Ok(Some(Doubt::Broken(problem)));
        }
    }
    Ok(None)
}

/// A values file that the plan still names, and that has been emptied or deleted. The chart would then render with its
/// defaults, such as a default password, or with its own file of that name.
fn lost_values(
    plan: &Plan,
    in_force: &Version,
    files: &Files<'_>,
    since: Option<&Revision<'_>>,
) -> Result<Option<String>> {
    let has_changed = plan.version.as_ref().is_ok_and(|version| version.digest != in_force.digest);
    let Some(since) = since.filter(|_| has_changed) else { return Ok(None) };
    for path in &plan.values_files {
        if !holds_a_document(files, path)? && holds_a_document(&since.files()?, path)? {
            return Ok(Some(path.clone()));
        }
    }
    Ok(None)
}

/// A Namespace that is no longer declared counts, even though the objects in it still imply it.
fn drops_objects(old: &Version, new: &Version) -> bool {
    let mut declared = old.claims.iter().filter(|(_, claim)| claim.origin == Origin::Declared);
    declared.any(|(key, _)| new.claims.get(key).is_none_or(|claim| claim.origin != Origin::Declared))
}

fn empty_inputs(plan: &Plan, files: &Files<'_>) -> Result<Vec<String>> {
    let mut empty = Vec::new();
    for input in &plan.inputs {
        for file in files.walk(input).into_iter().flatten() {
            // A file that is named outright is read whatever its extension.
            let is_read = file.path == *input || is_data_file(&file.path);
            if is_read && holds_no_document(files, &file.path)? {
                empty.push(file.path);
            }
        }
    }
    Ok(empty)
}
