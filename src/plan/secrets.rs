//! Builds documents from files of which some may be encrypted, and finds the fields that came from a secret.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;

use super::{
    problem::Problem,
    scratch::{Built, Contents, Unbuilt},
    sops::Encrypted,
    yaml::Document,
};
use crate::object::{Json, ObjectId, json::child};

/// What to do about a file that cannot be decrypted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WithoutAKey {
    /// Its plan is invalid. This is for whatever may write to a cluster, or compares with one.
    #[default]
    Refuse,
    /// Go by its stand-in, and say so.
    Warn,
}

#[derive(Default)]
pub struct Opened {
    pub documents: Vec<Document>,
    /// The same documents, built from stand-ins. None if nothing was decrypted.
    pub stand_ins: Option<Vec<Document>>,
    /// The files that are only there as their stand-ins, and the warnings of that.
    pub unread: Vec<String>,
    pub warnings: Vec<Problem>,
}

/// `encrypted` are some of `contents`, by path. The outer error is a failure of the disk.
pub fn open(
    contents: Contents,
    encrypted: Vec<(String, Encrypted)>,
    without_a_key: WithoutAKey,
    mut build: impl FnMut(&Contents) -> Result<Built>,
) -> Result<Result<Opened, Unbuilt>> {
    if encrypted.is_empty() {
        return Ok(build(&contents)?.map(|documents| Opened { documents, ..Opened::default() }));
    }
    let mut stand_ins = contents;
    stand_ins.files.extend(encrypted.iter().map(|(path, file)| (path.clone(), file.stand_in())));
    let mut plain = stand_ins.clone();
    let mut opened = Opened::default();
    for (path, file) in encrypted {
        match file.decrypt() {
            Ok(bytes) => {
                plain.files.insert(path, bytes);
                plain.is_secret = true;
            }
            Err(Unbuilt::NotRun(problem)) if without_a_key == WithoutAKey::Warn => {
                opened.unread.push(path);
                opened.warnings.push(problem.continued(", to have its values read"));
            }
            Err(unbuilt) => return Ok(Err(unbuilt)),
        }
    }
    match build(&plain)? {
        Ok(documents) => opened.documents = documents,
        // It may be a placeholder that the program cannot use.
        Err(Unbuilt::Refused(problems)) if !opened.unread.is_empty() => {
            opened.warnings.extend(problems.iter().map(|problem| problem.continued(" with the key")));
        }
        Err(unbuilt) => return Ok(Err(unbuilt)),
    }
    if plain.is_secret {
        opened.stand_ins = Some(build(&stand_ins)?.unwrap_or_default());
    }
    Ok(Ok(opened))
}

impl Opened {
    /// What the document at `index` is when built from stand-ins. Null if there is no such document.
    pub fn stand_in_for(&self, index: usize) -> Option<&Value> {
        let stand_ins = self.stand_ins.as_ref()?;
        let id = ObjectId::of(&self.documents[index].value);
        let by_name = stand_ins.iter().find(|other| ObjectId::of(&other.value) == id);
        // A generated name, or one that is encrypted, differs too.
        let by_place = stand_ins.get(index).filter(|_| stand_ins.len() == self.documents.len());
        Some(by_name.or(by_place).map_or(&Value::Null, |document| &document.value))
    }
}

/// The JSON pointers of the fields in which `object` differs from its stand-in. `*` is every item of a list, since a
/// member may add items and so move the others. A Secret needs none.
pub fn fields_to_hide(object: &Value, stand_in: &Value) -> Vec<String> {
    fn gather(value: &Value, stand_in: &Value, pointer: String, found: &mut BTreeSet<String>) {
        match (value, stand_in) {
            _ if value == stand_in => {}
            // A key that only the real one has may be a secret itself.
            (Value::Object(fields), Value::Object(others)) if fields.keys().all(|name| others.contains_key(name)) => {
                fields.iter().for_each(|(name, field)| gather(field, &stand_in[name], child(&pointer, name), found));
            }
            (Value::Array(items), Value::Array(_)) => {
                for (index, item) in items.iter().enumerate() {
                    gather(item, &stand_in[index], format!("{pointer}/*"), found);
                }
            }
            _ => drop(found.insert(pointer)),
        }
    }
    if ObjectId::of(object).is_secret() {
        return Vec::new();
    }
    let content = object
        .fields("")
        .map(|(name, _)| name)
        .filter(|name| !["apiVersion", "kind", "metadata"].contains(&name.as_str()));
    let metadata =
        ["/metadata/labels", "/metadata/annotations"].into_iter().filter(|map| object.has(map)).map(String::from);
    let mut found = BTreeSet::new();
    for pointer in content.map(|name| child("", name)).chain(metadata) {
        gather(object.at(&pointer), stand_in.at(&pointer), pointer.clone(), &mut found);
    }
    found.into_iter().collect()
}
