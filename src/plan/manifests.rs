//! Reads and checks the manifests that a plan lists.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
    prelude::BASE64_STANDARD,
};
use serde_json::Value;

use super::{
    ciphertext,
    discover::{is_plan, words},
    inputs::Inputs,
    instructions::{Instructions, take_instructions},
    kustomize::Unbuilt,
    problem::Problem,
    types::{self, Fault, Flaw},
    yaml::{self, Document},
};
use crate::{
    git::{File, Files, Unreadable},
    object::{
        GroupKind, Json, is_dns_label, is_dns_subdomain,
        json::{ANNOTATIONS, LABELS, child},
    },
};

/// One object from a file, with the instructions in its annotations taken out.
#[derive(Clone)]
pub struct Declared {
    pub object: Value,
    pub instructions: Instructions,
    document: Arc<Document>,
    /// Where it is in the document, which may be a List.
    pointer: String,
}

impl Declared {
    pub fn problem(&self, field: &str, message: impl Into<String>) -> Problem {
        self.document.problem(&format!("{}{field}", self.pointer), message)
    }

    /// The object as it stands in its file, which is what a patch is written against.
    pub fn as_written(&self) -> Value {
        let mut written = self.document.value.at(&self.pointer).clone();
        for field in ["/apiVersion", "/kind", "/metadata/namespace"] {
            match self.object.at(field) {
                Value::Null => drop(written.unset(field)),
                value => written.set(field, value.clone()),
            }
        }
        written
    }

    /// The same object with other content, and the flaws in that.
    pub fn rewritten(&self, mut object: Value) -> (Self, Vec<Flaw>) {
        let (instructions, flaws) = check(&mut object);
        (Self { object, instructions, document: self.document.clone(), pointer: self.pointer.clone() }, flaws)
    }
}

/// The manifest files of one plan, read but not yet parsed. Unlike a repository, they can go to another thread.
pub struct Unparsed(Vec<(File, Result<Vec<u8>, Unreadable>)>);

impl Unparsed {
    pub fn read(inputs: &Inputs, files: &Files<'_>) -> Result<Self> {
        let read = inputs.manifests.iter().map(|file| Ok((file.clone(), files.read(file)?)));
        Ok(Self(read.collect::<Result<_>>()?))
    }

    pub fn size(&self) -> usize {
        self.0.iter().flat_map(|(_, bytes)| bytes).map(Vec::len).sum()
    }

    pub fn parse(&self) -> Manifests {
        let mut manifests = Manifests::default();
        for (file, bytes) in &self.0 {
            match bytes {
                Ok(bytes) => manifests.add_file(file, bytes),
                Err(why) => manifests.problems.push(Problem::in_file(&file.path, format!("this {why}"))),
            }
        }
        manifests
    }
}

#[derive(Default)]
pub struct Manifests {
    pub objects: Vec<Declared>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// Every word in the files that have problems.
    pub words: BTreeSet<String>,
    /// A program that they need could not be run, so the files themselves may be fine.
    pub not_run: bool,
}

impl Manifests {
    /// Adds what the plan's kustomizations build.
    pub fn with_kustomizations(self, inputs: &Inputs, files: &Files<'_>) -> Result<Self> {
        let mut manifests = self;
        for kustomization in &inputs.kustomizations {
            let known = manifests.problems.len();
            let built = kustomization.build(files)?;
            let failed = built.is_err();
            match built {
                Ok(documents) => {
                    documents.into_iter().for_each(|document| manifests.add(&document.into(), String::new(), None))
                }
                Err(Unbuilt::Refused(problems)) => manifests.problems.extend(problems),
                Err(Unbuilt::NotRun(problem)) => {
                    manifests.problems.push(problem);
                    manifests.not_run = true;
                }
            }
            if failed || manifests.problems.len() > known {
                for file in kustomization.files() {
                    manifests.words.extend(words(&String::from_utf8_lossy(&files.read(file)?.unwrap_or_default())));
                }
            }
        }
        Ok(manifests)
    }

    #[cfg(test)]
    pub fn from_values(objects: Vec<Value>) -> Self {
        let mut manifests = Self::default();
        for object in objects {
            manifests.add(&Arc::new(yaml::parse("", &object.to_string()).remove(0).unwrap()), String::new(), None);
        }
        manifests
    }

    fn add_file(&mut self, file: &File, bytes: &[u8]) {
        let known = self.problems.len();
        let text = yaml::decode(bytes);
        match &text {
            None => self.problems.push(yaml::not_unicode(&file.path, bytes)),
            Some(text) => {
                for document in yaml::parse(&file.path, text) {
                    match document {
                        Ok(document) => self.add(&document.into(), String::new(), None),
                        Err(problem) => self.problems.push(problem),
                    }
                }
            }
        }
        if self.problems.len() > known {
            self.words.extend(words(&text.unwrap_or_else(|| String::from_utf8_lossy(bytes).into())));
        }
    }

    /// `implied` is the API version and kind of a list's items. An API server's own lists name them only once.
    fn add(&mut self, document: &Arc<Document>, pointer: String, implied: Option<(&str, &str)>) {
        let written = document.value.at(&pointer);
        if is_plan(written) {
            return;
        }
        // A custom kind may end in "List" too, but it has a name and no items.
        let listed = written.text("/kind").strip_suffix("List");
        if let Some(kind) = listed.filter(|kind| kind.is_empty() || written.at("/items").is_array()) {
            // Taken for an empty list, a slip here would delete every item.
            let is_sound = |(key, value): &(&String, &Value)| match key.as_str() {
                "items" => value.is_array() || value.is_null(),
                key => ["apiVersion", "kind", "metadata"].contains(&key),
            };
            if let Some((key, _)) = written.fields("").find(|field| !is_sound(field)) {
                let message = "a List has only items; indent each under that, and start it with a dash";
                self.problems.push(document.problem(&child(&pointer, key), format!("{key}: {message}")));
            }
            let implied = (!kind.is_empty()).then_some((written.text("/apiVersion"), kind));
            (0..written.items("/items").len())
                .for_each(|index| self.add(document, format!("{pointer}/items/{index}"), implied));
            return;
        }
        let mut object = written.clone();
        if let Some((api_version, kind)) = implied
            && object.is_object()
            && !object.has("/kind")
        {
            object.set("/apiVersion", api_version);
            object.set("/kind", kind);
        }
        let (instructions, flaws) = check(&mut object);
        let declared = Declared { object, instructions, document: document.clone(), pointer };
        let valid = flaws.iter().all(|flaw| flaw.fault == Fault::Unknown);
        for Flaw { pointer, fault, mut message } in flaws.into_iter().take(FLAWS_PER_OBJECT) {
            if !document.has_lines() {
                message =
                    format!("{} {}: {message}", declared.object.text("/kind"), declared.object.text("/metadata/name"));
            }
            let list = if fault == Fault::Unknown { &mut self.warnings } else { &mut self.problems };
            list.push(declared.problem(&pointer, message));
        }
        if valid {
            self.objects.push(declared);
        }
    }
}

/// Finding the line of each costs a pass over the document.
const FLAWS_PER_OBJECT: usize = 100;

/// Also puts the object in the form in which it is compared. Errors come before warnings.
fn check(object: &mut Value) -> (Instructions, Vec<Flaw>) {
    // This comes first and alone: SOPS may encrypt even the kind, and the other checks would only mislead.
    if let Some(flaw) = ciphertext::find(object) {
        return (Instructions::default(), vec![flaw]);
    }
    if object.text("/apiVersion").is_empty() || object.text("/kind").is_empty() {
        let message = "this has no apiVersion or kind; add them, or move the file out of the plan's resources";
        return (Instructions::default(), vec![Flaw::new("", message)]);
    }
    let mut flaws = check_identity(object);
    let kind = GroupKind::of(object);
    let data: &[&str] = if kind.is("", "Secret") || kind.is("", "ConfigMap") { &["/data", "/stringData"] } else { &[] };
    [LABELS, ANNOTATIONS].iter().chain(data).for_each(|map| check_strings(object, map, &mut flaws));
    let known: BTreeSet<String> = flaws.iter().map(|flaw| flaw.pointer.clone()).collect();
    flaws.extend(types::check_built_in(object).into_iter().filter(|flaw| !known.contains(&flaw.pointer)));
    if kind.is("", "Secret") {
        encode_secret(object, &mut flaws);
    } else if kind.is("", "ConfigMap") {
        check_base64(object, "/binaryData", "data", &mut flaws);
    }
    let instructions = take_instructions(object, &mut flaws);
    flaws.sort_by_key(|flaw| flaw.fault == Fault::Unknown);
    (instructions, flaws)
}

fn check_identity(object: &Value) -> Vec<Flaw> {
    let mut flaws = Vec::new();
    let mut require = |holds: bool, pointer: &str, message: std::fmt::Arguments<'_>| {
        if !holds {
            flaws.push(Flaw::new(pointer, message));
        }
    };
    let api_version = object.text("/apiVersion");
    let kind = object.text("/kind");
    let name = object.text("/metadata/name");
    let valid = api_version.split('/').count() <= 2 && api_version.split('/').all(is_dns_subdomain);
    require(valid, "/apiVersion", format_args!("write it as group/version in lower case, such as apps/v1"));
    require(is_dns_label(&kind.to_lowercase()), "/kind", format_args!("use only letters and digits"));

    let written = object.at("/metadata/name");
    let quoted = written.is_null() || written.is_string();
    require(quoted, "/metadata/name", format_args!("this must be text; put it in quotes"));
    let generated = format_args!("this {kind} has no name; give it one, since a generated name cannot be tracked");
    require(!name.is_empty() || !quoted, "/metadata/name", generated);
    let illegal = name.contains(['/', '%']) || name.contains(char::is_control) || matches!(name, "." | "..");
    require(!illegal && name.len() <= 253, "/metadata/name", format_args!("use at most 253 characters, and no / or %"));
    let strict = ["v1", "apps/v1", "batch/v1"].contains(&api_version) && !illegal && (1..=253).contains(&name.len());
    let rule = format_args!("use only lower-case letters, digits, dashes and dots");
    require(!strict || is_dns_subdomain(name), "/metadata/name", rule);
    let namespace = object.at("/metadata/namespace");
    let valid = namespace.is_null() || namespace.as_str().is_some_and(|name| name.is_empty() || is_dns_label(name));
    require(valid, "/metadata/namespace", format_args!("use text of at most 63 lower-case letters, digits and dashes"));

    let hooks = object.annotation("helm.sh/hook").unwrap_or_default();
    require(
        !["test", "delete", "rollback"].iter().any(|hook| hooks.contains(hook)),
        "/metadata/annotations/helm.sh~1hook",
        format_args!("{kind} {name} is a Helm hook that must not run on install; render with --no-hooks, or remove it"),
    );
    flaws
}

fn check_strings(object: &mut Value, map: &str, flaws: &mut Vec<Flaw>) {
    if !object.has(map) {
        return;
    }
    let Some(fields) = object.pointer_mut(map).and_then(Value::as_object_mut) else {
        return flaws.push(Flaw::new(map, "this must be a mapping; check its indentation"));
    };
    for (key, value) in fields {
        if value.is_null() {
            *value = "".into();
        }
        if !value.is_string() {
            flaws.push(Flaw::new(&child(map, key), "this must be text; put it in quotes"));
        }
    }
}

/// The API server stores `stringData` as `data`, so that is the form in which a Secret is compared.
fn encode_secret(secret: &mut Value, flaws: &mut Vec<Flaw>) {
    check_base64(secret, "/data", "stringData", flaws);
    for (key, value) in secret.unset("/stringData").unwrap_or_default().fields("") {
        secret.set(&child("/data", key), BASE64_STANDARD.encode(value.text("")));
    }
}

fn check_base64(object: &Value, map: &str, for_text: &str, flaws: &mut Vec<Flaw>) {
    let garbled = object.fields(map).filter(|(_, value)| !is_base64(&value.text("").replace(['\r', '\n'], "")));
    let fix = format!("this is not base64; encode it, or move it to {for_text}");
    flaws.extend(garbled.map(|(key, _)| Flaw::new(&child(map, key), &fix)));
}

/// As Go decodes it, which does not mind unused bits in the last character.
fn is_base64(text: &str) -> bool {
    const AS_GO: GeneralPurpose =
        GeneralPurpose::new(&alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));
    AS_GO.decode(text).is_ok()
}
