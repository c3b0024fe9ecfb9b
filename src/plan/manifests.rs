//! Reads and checks the manifests that a plan lists.

use std::{collections::BTreeSet, rc::Rc};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{
    Problem,
    discover::{Draft, is_data_file, is_plan, words},
    spec::ConflictResolution,
    yaml::{self, Document},
};
use crate::{
    git::{File, Files},
    object::{
        GroupKind, Json, is_dns_label, is_dns_subdomain,
        json::{ANNOTATIONS, LABELS, child},
        marks,
    },
};

/// One object from a file, with the instructions in its annotations taken out.
pub struct Declared {
    pub object: Value,
    pub conflict: Option<ConflictResolution>,
    pub preserve: Option<bool>,
    pub ignore_health: bool,
    document: Rc<Document>,
    /// Where it is in the document, which may be a List.
    pointer: String,
}

impl Declared {
    pub fn instructions(&self) -> impl PartialEq {
        (self.conflict, self.preserve, self.ignore_health)
    }

    pub fn problem(&self, field: &str, message: impl Into<String>) -> Problem {
        self.document.problem(&format!("{}{field}", self.pointer), message)
    }
}

#[derive(Default)]
pub struct Manifests {
    pub objects: Vec<Declared>,
    pub inputs: Vec<String>,
    pub problems: Vec<Problem>,
    /// Every word in the files that have problems.
    pub words: BTreeSet<String>,
}

impl Manifests {
    /// Reads `spec.resources` even if the rest of the plan is invalid, to report every error in one run.
    pub fn read(draft: &Draft, files: &Files<'_>) -> Result<Self> {
        let mut manifests = Self::default();
        let mut read = BTreeSet::new();
        let folder = draft.file.real_path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        for (index, resource) in draft.document.value.items("/spec/resources").iter().enumerate() {
            let Some(resource) = resource.as_str() else { continue };
            let path = if resource.starts_with('/') { resource.to_owned() } else { format!("{folder}/{resource}") };
            let problem = |message: String| {
                draft
                    .document
                    .problem(&format!("/spec/resources/{index}"), format!("spec.resources[{index}]: {message}"))
            };
            let real = files.resolve(&path).ok();
            for found in files.walk(&path) {
                match found {
                    Err((found, why)) => {
                        let shown = if found == path { resource } else { &found };
                        manifests.problems.push(problem(format!("{shown} {why}")));
                    }
                    Ok(file) if is_kustomization(&file.path) => manifests.problems.push(problem(format!(
                        "this version of Homeward cannot build {} yet; commit the output of `kustomize build`, and list that",
                        file.path
                    ))),
                    Ok(file) => {
                        let named = real.as_ref() == Some(&file.real_path);
                        if (named || is_data_file(&file.path)) && read.insert(file.real_path.clone()) {
                            manifests.read_file(&file, files)?;
                        }
                    }
                }
            }
            manifests.inputs.extend(real);
        }
        Ok(manifests)
    }

    #[cfg(test)]
    pub fn from_values(objects: Vec<Value>) -> Self {
        let (mut manifests, document) = (Self::default(), Rc::new(yaml::parse("", "{}").remove(0).unwrap()));
        objects.into_iter().for_each(|object| manifests.add(object, &document, String::new()));
        manifests
    }

    fn read_file(&mut self, file: &File, files: &Files<'_>) -> Result<()> {
        let known = self.problems.len();
        let bytes = files.read(file)?.unwrap_or_else(|why| {
            self.problems.push(Problem::in_file(&file.path, format!("this {why}")));
            Vec::new()
        });
        let text = yaml::decode(&bytes);
        match &text {
            None => self.problems.push(yaml::not_unicode(&file.path, &bytes)),
            Some(text) => {
                for document in yaml::parse(&file.path, text) {
                    match document {
                        Ok(mut document) => self.add(document.value.take(), &document.into(), String::new()),
                        Err(problem) => self.problems.push(problem),
                    }
                }
            }
        }
        if self.problems.len() > known {
            self.words.extend(words(&text.unwrap_or_else(|| String::from_utf8_lossy(&bytes).into())));
        }
        Ok(())
    }

    fn add(&mut self, mut object: Value, document: &Rc<Document>, pointer: String) {
        if is_plan(&object) {
            return;
        }
        // A custom kind may end in "List" too, but it has a name and no items.
        let listed = object.text("/kind").strip_suffix("List").map(str::to_owned);
        if let Some(kind) = listed.filter(|kind| kind.is_empty() || object.at("/items").is_array()) {
            for (index, mut item) in object.items("/items").iter().cloned().enumerate() {
                // An API server's own lists name the kind once, not in each item.
                if item.is_object() && !item.has("/kind") && !kind.is_empty() {
                    item.set("/kind", kind.as_str());
                    item.set("/apiVersion", object.text("/apiVersion"));
                }
                self.add(item, document, format!("{pointer}/items/{index}"));
            }
            return;
        }
        let checked = check(&mut object);
        let mut declared = Declared {
            object,
            conflict: None,
            preserve: None,
            ignore_health: false,
            document: document.clone(),
            pointer,
        };
        match checked.and_then(|()| declared.take_instructions()) {
            Ok(()) => self.objects.push(declared),
            Err((field, message)) => self.problems.push(declared.problem(&field, message)),
        }
    }
}

fn is_kustomization(path: &str) -> bool {
    matches!(path.rsplit('/').next(), Some("kustomization.yaml" | "kustomization.yml" | "Kustomization"))
}

/// A JSON pointer and what is wrong there.
type Flaw = (String, String);

fn require(holds: bool, pointer: &str, message: impl FnOnce() -> String) -> Result<(), Flaw> {
    if holds { Ok(()) } else { Err((pointer.into(), message())) }
}

fn check(object: &mut Value) -> Result<(), Flaw> {
    let (api_version, kind) = (object.text("/apiVersion"), object.text("/kind"));
    require(!api_version.is_empty() && !kind.is_empty(), "", || {
        "this has no apiVersion or kind; add them, or move the file out of the plan's resources".into()
    })?;
    require(
        api_version.split('/').count() <= 2 && api_version.split('/').all(is_dns_subdomain),
        "/apiVersion",
        || "apiVersion: write it as group/version in lower case, such as apps/v1".into(),
    )?;
    require(is_dns_label(&kind.to_lowercase()), "/kind", || "kind: use only letters and digits".into())?;

    let name = object.text("/metadata/name");
    require(!name.is_empty(), "/metadata/name", || match object.has("/metadata/name") {
        true => "metadata.name: this must be text; put it in quotes".into(),
        false => {
            format!("metadata.name: this {kind} has no name; give it one, since a generated name cannot be tracked")
        }
    })?;
    let illegal = name.contains(['/', '%']) || name.contains(char::is_control) || matches!(name, "." | "..");
    require(!illegal && name.len() <= 253, "/metadata/name", || {
        "metadata.name: use at most 253 characters, and no / or %".into()
    })?;
    let namespace = object.at("/metadata/namespace");
    let valid = namespace.is_null() || namespace.as_str().is_some_and(|name| name.is_empty() || is_dns_label(name));
    require(valid, "/metadata/namespace", || "metadata.namespace: this is not a valid namespace name".into())?;

    let hooks = object.annotation("helm.sh/hook").unwrap_or_default();
    require(
        !["test", "delete", "rollback"].iter().any(|hook| hooks.contains(hook)),
        &child(ANNOTATIONS, "helm.sh/hook"),
        || format!("{kind} {name} is a Helm hook that must not run on install; render with --no-hooks, or remove it"),
    )?;

    let kind = GroupKind::of(object);
    let data: &[&str] = if kind.is("", "Secret") || kind.is("", "ConfigMap") { &["/data", "/stringData"] } else { &[] };
    [LABELS, ANNOTATIONS].iter().chain(data).try_for_each(|map| check_strings(object, map))?;
    if kind.is("", "Secret") { encode_secret(object) } else { Ok(()) }
}

fn check_strings(object: &mut Value, map: &str) -> Result<(), Flaw> {
    let field = map[1..].replace('/', ".");
    let Some(value) = object.pointer_mut(map).filter(|value| !value.is_null()) else { return Ok(()) };
    let entries = value.as_object_mut().ok_or_else(|| (map.to_owned(), format!("{field}: this must be a mapping")))?;
    for (key, value) in entries {
        if value.is_null() {
            *value = "".into();
        }
        require(value.is_string(), &child(map, key), || format!("{field}.{key}: this must be text; put it in quotes"))?;
    }
    Ok(())
}

/// The API server stores `stringData` as `data`, so that is the form in which a Secret is compared.
fn encode_secret(secret: &mut Value) -> Result<(), Flaw> {
    for (key, value) in secret.fields("/data") {
        let unwrapped = value.text("").replace(['\r', '\n'], "");
        require(is_base64(&unwrapped), &child("/data", key), || {
            format!("data.{key}: this is not base64; encode it, or move it to stringData")
        })?;
    }
    for (key, value) in secret.unset("/stringData").unwrap_or_default().fields("") {
        secret.set(&child("/data", key), BASE64_STANDARD.encode(value.text("")));
    }
    Ok(())
}

/// As Go decodes it, which does not mind stray bits in the last character.
fn is_base64(text: &str) -> bool {
    let digits = text.trim_end_matches('=');
    let alphabet = digits.chars().all(|c| c.is_ascii_alphanumeric() || c == '+' || c == '/');
    alphabet && text.len().is_multiple_of(4) && text.len() - digits.len() <= 2
}

impl Declared {
    fn take_instructions(&mut self) -> Result<(), Flaw> {
        use ConflictResolution::{Abort, Overwrite};
        self.conflict = self.take(marks::CONFLICT_RESOLUTION, &[("overwrite", Overwrite), ("abort", Abort)])?;
        self.preserve = self.take(marks::ON_REMOVAL, &[("preserve", true), ("delete", false)])?;
        self.ignore_health = self.take(marks::HEALTH, &[("ignore", ())])?.is_some();
        // A misspelt `on-removal: preserve` would otherwise end in a deletion.
        let written_by_us = [marks::DIGEST, marks::STAMP, marks::RETAINED];
        let mut ours =
            self.object.fields(ANNOTATIONS).map(|(key, _)| key).filter(|key| key.starts_with("homeward.dev/"));
        match ours.find(|key| !written_by_us.contains(&key.as_str())) {
            Some(key) => {
                let message =
                    format!("{key}: unknown annotation; Homeward's are {} and {}", marks::ON_REMOVAL, marks::HEALTH);
                Err((child(ANNOTATIONS, key), message))
            }
            None => Ok(()),
        }
    }

    fn take<T: Copy>(&mut self, key: &str, choices: &[(&str, T)]) -> Result<Option<T>, Flaw> {
        let pointer = child(ANNOTATIONS, key);
        let Some(value) = self.object.unset(&pointer) else { return Ok(None) };
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value.text("")));
        chosen.map(|(_, choice)| Some(*choice)).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            (pointer, format!("{key}: unknown value; use {}", names.join(" or ")))
        })
    }
}
