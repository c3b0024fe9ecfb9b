//! Reads and checks the manifests that a plan lists.

mod check;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use serde_json::Value;

use self::check::check;
use super::{
    discover::{is_ours, words},
    inputs::Inputs,
    instructions::Instructions,
    problem::Problem,
    scratch::{Contents, Unbuilt},
    secrets::{self, Opened, WithoutAKey},
    sops::{self, Encrypted},
    types::{Fault, Flaw},
    version::Manifest,
    yaml::{self, Document},
};
use crate::{
    git::{File, Files, Unreadable},
    object::{Json, ObjectId, json::child},
};

/// One object from a file, with the instructions in its annotations taken out.
#[derive(Clone)]
pub struct Declared {
    pub object: Value,
    pub instructions: Instructions,
    /// The JSON pointers of its fields that came from a decrypted value.
    pub hidden_fields: Vec<String>,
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
        let (instructions, mut flaws) = check(&mut object);
        flaws.retain(|flaw| !sops::is_a_placeholder(object.at(&flaw.pointer)));
        let Self { hidden_fields, document, pointer, .. } = self;
        (
            Self {
                object,
                instructions,
                hidden_fields: hidden_fields.clone(),
                document: document.clone(),
                pointer: pointer.clone(),
            },
            flaws,
        )
    }
}

/// The manifest files of one plan, read but not yet parsed. Unlike a repository, they can go to another thread.
pub struct Unparsed(Vec<(File, Result<Vec<u8>, Unreadable>)>);

impl Unparsed {
    pub fn read(inputs: &Inputs, files: &Files<'_>) -> Result<Self> {
        Self::read_files(&inputs.manifests, files)
    }

    pub fn read_files<'a>(wanted: impl IntoIterator<Item = &'a File>, files: &Files<'_>) -> Result<Self> {
        let read = wanted.into_iter().map(|file| Ok((file.clone(), files.read(file)?)));
        Ok(Self(read.collect::<Result<_>>()?))
    }

    pub fn size(&self) -> usize {
        self.0.iter().flat_map(|(_, bytes)| bytes).map(Vec::len).sum()
    }

    pub fn parse(&self, without_a_key: WithoutAKey) -> Manifests {
        let mut manifests = Manifests { without_a_key, ..Manifests::default() };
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
    /// A program or a key that they need is missing, so the files themselves may be fine.
    pub not_run: bool,
    /// The files that could not be decrypted. If there are any, there may be more objects than these.
    pub unread: Vec<String>,
    pub without_a_key: WithoutAKey,
}

impl Manifests {
    /// Adds what the plan's kustomizations and charts build.
    pub fn with_what_is_built(mut self, inputs: &Inputs, files: &Files<'_>) -> Result<Self> {
        for kustomization in &inputs.kustomizations {
            if !self.add_built(kustomization.build(files, self.without_a_key)?) {
                self.add_words(kustomization.files(), files)?;
            }
        }
        for chart in &inputs.charts {
            let built = chart.build(files, self.without_a_key, &mut self.warnings)?;
            if !self.add_built(built) {
                self.add_words(chart.files(), files)?;
            }
        }
        Ok(self)
    }

    fn add_words<'a>(&mut self, of: impl Iterator<Item = &'a File>, files: &Files<'_>) -> Result<()> {
        for file in of {
            self.words.extend(words(&String::from_utf8_lossy(&files.read(file)?.unwrap_or_default())));
        }
        Ok(())
    }

    /// Returns whether all was well.
    fn add_built(&mut self, built: Result<Opened, Unbuilt>) -> bool {
        let known = self.problems.len();
        match built {
            Ok(opened) => self.add_opened(opened),
            Err(Unbuilt::Refused(problems)) => {
                self.problems.extend(problems);
                return false;
            }
            Err(Unbuilt::NotRun(problem)) => {
                self.problems.push(problem);
                self.not_run = true;
            }
        }
        self.problems.len() == known
    }

    fn add_opened(&mut self, mut opened: Opened) {
        self.unread.append(&mut opened.unread);
        self.warnings.append(&mut opened.warnings);
        let stand_ins: Vec<Option<Value>> =
            (0..opened.documents.len()).map(|index| opened.stand_in_for(index).cloned()).collect();
        for (document, stand_in) in opened.documents.into_iter().zip(stand_ins) {
            let known = self.objects.len();
            self.add(&document.into(), String::new(), None);
            let Some(stand_in) = stand_in else { continue };
            for declared in &mut self.objects[known..] {
                let at = &declared.pointer;
                declared.hidden_fields = secrets::fields_to_hide(declared.document.value.at(at), stand_in.at(at));
            }
        }
    }

    fn add_encrypted(&mut self, path: &str, encrypted: Encrypted) {
        let parse = |contents: &Contents| {
            let documents = yaml::parse(path, &String::from_utf8_lossy(&contents.files[path]));
            Ok(documents.into_iter().collect::<Result<_, _>>().map_err(|problem| Unbuilt::Refused(vec![problem])))
        };
        let opened = secrets::open(Contents::default(), vec![(path.into(), encrypted)], self.without_a_key, parse);
        self.add_built(opened.unwrap_or_else(|error| Err(Unbuilt::NotRun(Problem::in_file(path, error.to_string())))));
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
            Some(text) if let Some(encrypted) = Encrypted::in_text(&file.path, text) => {
                self.add_encrypted(&file.path, encrypted)
            }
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
        if is_ours(written) {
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
        // In a file that could not be decrypted, even the kind or the name may be unknown.
        let identity = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];
        if !self.unread.is_empty() && identity.iter().any(|field| sops::is_a_placeholder(object.at(field))) {
            return;
        }
        let (instructions, mut flaws) = check(&mut object);
        flaws.retain(|flaw| self.unread.is_empty() || !sops::is_a_placeholder(written.at(&flaw.pointer)));
        let declared =
            Declared { object, instructions, hidden_fields: Vec::new(), document: document.clone(), pointer };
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

/// Each object as it is to be applied, and as its file declares it.
pub type Objects = BTreeMap<ObjectId, (Manifest, Declared)>;
