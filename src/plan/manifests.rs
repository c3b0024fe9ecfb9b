//! Reads and checks the manifests that a plan lists.

mod check;

use std::{
    borrow::Cow,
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
    stowed::Stowed,
    types::{Fault, Flaw},
    version::Manifest,
    yaml::{self, Document, Lines},
};
use crate::{
    git::{File, Files, Unreadable},
    object::{Json, ObjectId, json::child},
};

/// One object from a file, with the instructions in its annotations taken out.
#[derive(Clone)]
pub struct Declared {
    object: Stowed,
    pub instructions: Instructions,
    /// The JSON pointers of its fields that came from a decrypted value.
    pub hidden_fields: Vec<String>,
    /// None if it differs at most in its identity, as most do.
    written: Option<Arc<Stowed>>,
    lines: Arc<Lines>,
    /// Where it is in its document, which may be a List.
    pointer: String,
}

impl Declared {
    pub fn object(&self) -> Cow<'_, Value> {
        self.object.get()
    }

    pub fn set_object(&mut self, object: Value) {
        self.object = Stowed::new(object, self.lines.bytes);
    }

    pub fn problem(&self, field: &str, message: impl Into<String>) -> Problem {
        self.lines.problem(&format!("{}{field}", self.pointer), message)
    }

    /// The object as it stands in its file, which is what a patch is written against.
    pub fn as_written(&self) -> Value {
        let mut written = self.written.as_deref().unwrap_or(&self.object).get().into_owned();
        let object = self.object();
        for field in ["/apiVersion", "/kind", "/metadata/namespace"] {
            match object.at(field) {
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
        let mut rewritten = Self {
            instructions,
            written: Some(Stowed::new(self.as_written(), self.lines.bytes).into()),
            ..self.clone()
        };
        rewritten.set_object(object);
        (rewritten, flaws)
    }
}

/// A plan with more than this in its files has them parsed as they are read.
const MOST_UNPARSED_BYTES: usize = 4 << 20;

/// The manifest files of one plan, read but not yet parsed. Unlike a repository, they can go to another thread.
pub struct Unparsed {
    parsed_already: Manifests,
    rest: Vec<(File, Result<Vec<u8>, Unreadable>)>,
    pub bytes: usize,
}

impl Unparsed {
    pub fn read<'a>(
        wanted: impl IntoIterator<Item = &'a File>,
        files: &Files<'_>,
        without_a_key: WithoutAKey,
    ) -> Result<Self> {
        let parsed_already = Manifests { without_a_key, ..Manifests::default() };
        let mut read = Self { parsed_already, rest: Vec::new(), bytes: 0 };
        for file in wanted {
            let bytes = files.read(file)?;
            read.bytes += bytes.as_ref().map_or(0, Vec::len);
            read.rest.push((file.clone(), bytes));
            if read.bytes > MOST_UNPARSED_BYTES {
                read.parsed_already.add_files(&std::mem::take(&mut read.rest));
            }
        }
        Ok(read)
    }

    pub fn parse(&self) -> Manifests {
        let mut manifests = self.parsed_already.clone();
        manifests.add_files(&self.rest);
        manifests
    }
}

#[derive(Clone, Default)]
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
            self.add(&document, String::new(), None);
            let Some(stand_in) = stand_in else { continue };
            for declared in &mut self.objects[known..] {
                let at = &declared.pointer;
                declared.hidden_fields = secrets::fields_to_hide(document.value.at(at), stand_in.at(at));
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
            manifests.add(&yaml::parse("", &object.to_string()).remove(0).unwrap(), String::new(), None);
        }
        manifests
    }

    fn add_files(&mut self, files: &[(File, Result<Vec<u8>, Unreadable>)]) {
        for (file, bytes) in files {
            match bytes {
                Ok(bytes) => self.add_file(file, bytes),
                Err(why) => self.problems.push(Problem::in_file(&file.path, format!("this {why}"))),
            }
        }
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
                        Ok(document) => self.add(&document, String::new(), None),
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
    fn add(&mut self, document: &Document, pointer: String, implied: Option<(&str, &str)>) {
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
        let title = (!document.lines.are_in_a_file())
            .then(|| format!("{} {}: ", object.text("/kind"), object.text("/metadata/name")));
        let bytes = document.lines.bytes;
        let declared = Declared {
            written: (*written != object).then(|| Stowed::new(written.clone(), bytes).into()),
            object: Stowed::new(object, bytes),
            instructions,
            hidden_fields: Vec::new(),
            lines: document.lines.clone(),
            pointer,
        };
        let valid = flaws.iter().all(|flaw| flaw.fault == Fault::Unknown);
        for Flaw { pointer, fault, mut message } in flaws.into_iter().take(FLAWS_PER_OBJECT) {
            message.insert_str(0, title.as_deref().unwrap_or_default());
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
