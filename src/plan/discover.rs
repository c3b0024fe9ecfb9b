//! Finds the plans among all the YAML in a repository.
//!
//! A plan that is missed reads as a rollback, so anything that is nearly a plan is reported as a broken one.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use anyhow::Result;
use serde_json::Value;

use super::{
    ciphertext,
    problem::Problem,
    spec::{GROUP, KIND, is_plan_name},
    types::Flaw,
    yaml::{self, Document},
};
use crate::{
    git::{self, File, Files, Unreadable},
    object::{Json, Name, PlanName},
    words::is_within_typos,
};

/// A document that is meant as a plan, not yet checked.
#[derive(Clone, Debug)]
pub struct Draft {
    pub file: File,
    pub document: Arc<Document>,
}

impl Draft {
    pub fn namespace(&self) -> Option<&str> {
        self.document.value.at("/spec/namespace").as_str()
    }

    /// A path that the plan gives, as a path from the repository's root.
    pub fn path_from_root(&self, path: &str) -> String {
        let folder = git::parent(&self.file.real_path);
        if path.starts_with('/') || folder.is_empty() { path.to_owned() } else { format!("{folder}/{path}") }
    }

    pub fn dependencies(&self) -> impl Iterator<Item = PlanName> {
        self.document.value.items("/spec/dependsOn").iter().map(|name| name.text("").into())
    }

    pub fn problem(&self, pointer: &str, message: impl std::fmt::Display) -> Problem {
        self.document.problem(pointer, Flaw::new(pointer, message).message)
    }
}

/// A file that cannot be read, and so may hide a plan.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub problem: Problem,
    /// Only then is it an error. Other tools' templates are not ours to judge.
    pub looks_like_a_plan: bool,
}

impl Suspect {
    /// A file that could not be opened at all might hold anything.
    pub fn may_hide_a_plan(&self) -> bool {
        self.looks_like_a_plan || self.problem.line.is_none()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Discovery {
    pub drafts: BTreeMap<PlanName, Vec<Draft>>,
    pub suspects: Vec<Suspect>,
}

#[derive(Default)]
struct Contents {
    plans: Vec<(PlanName, Arc<Document>)>,
    suspects: Vec<Suspect>,
}

/// Remembers each file that it has read, since most are the same from one commit to the next.
#[derive(Default)]
pub struct Finder {
    /// With the number of the search that last met each.
    known: HashMap<File, (Contents, u64)>,
    searches: u64,
    kept: usize,
}

pub fn is_data_file(path: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, extension)| ["yaml", "yml", "json"].iter().any(|e| e.eq_ignore_ascii_case(extension)))
}

/// Whether a document is a plan, or a near miss for one.
pub fn is_plan(document: &Value) -> bool {
    let group = document.text("/apiVersion").split('/').next().unwrap_or_default().to_lowercase();
    let kind = document.text("/kind");
    let our_kind = is_within_typos(&kind.to_lowercase(), &KIND.to_lowercase(), 2);
    let no_other_owner = !group.contains('.') || is_within_typos(&group, GROUP, 3);
    // `kubectl get migrations -o yaml`, saved as a backup, is not a misspelt plan.
    let exported = kind == "Migration" && !document.has("/spec/resources") && !document.has("/spec/targets");
    (group == GROUP && !exported) || (our_kind && no_other_owner)
}

/// Whether text that does not parse has a line that only a plan would have.
fn mentions_plan(text: &str) -> bool {
    text.lines().map(|line| line.split('#').next().unwrap_or_default()).any(|line| {
        (line.contains("kind") && words(line).contains(KIND))
            || (line.contains("apiVersion") && line.contains("homeward.dev/"))
    })
}

fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"-.:_".contains(c)).map(|word| word.trim_matches(':'))
}

pub fn words(text: &str) -> BTreeSet<String> {
    split_words(text).map(str::to_owned).collect()
}

/// Whether a file may hold one of `names`.
pub fn mentions(bytes: &[u8], names: &BTreeSet<Name>) -> bool {
    let Some(text) = yaml::decode(bytes) else { return true };
    // Searching the text for each name is fastest, but only for a few names that are one word each.
    if names.len() <= 8 && names.iter().all(|name| split_words(name).eq([&**name])) {
        return names.iter().any(|name| text.contains(&**name) && split_words(&text).any(|word| word == &**name));
    }
    let words: HashSet<&str> = split_words(&text).collect();
    names.iter().any(|name| split_words(name).all(|word| words.contains(word)))
}

pub fn words_under(files: &Files<'_>, folder: &str) -> Result<BTreeSet<String>> {
    let mut all = BTreeSet::from(["default".to_owned()]);
    for file in files.walk(folder).into_iter().flatten().filter(|file| is_data_file(&file.path)) {
        all.extend(files.read(&file)?.ok().and_then(|bytes| yaml::decode(&bytes)).iter().flat_map(|text| words(text)));
    }
    Ok(all)
}

impl Finder {
    pub fn find(&mut self, files: &Files<'_>, path: &str) -> Result<Discovery> {
        let mut discovery = Discovery::default();
        self.searches += 1;
        self.add(&mut discovery, files, path)?;
        Ok(discovery)
    }

    /// Brings `discovery` up to date with the files that have `changed`. Returns the plans that those held or hold.
    pub fn update(
        &mut self,
        discovery: &mut Discovery,
        files: &Files<'_>,
        path: &str,
        changed: &BTreeSet<String>,
    ) -> Result<BTreeSet<PlanName>> {
        let mut affected = BTreeSet::new();
        let mut found = Discovery::default();
        discovery.suspects.retain(|suspect| !changed.contains(&suspect.problem.file));
        discovery.drafts.retain(|name, drafts| {
            affected.extend(drafts.extract_if(.., |draft| changed.contains(&draft.file.path)).map(|_| name.clone()));
            !drafts.is_empty()
        });
        // A file that has given way to a folder is covered by the files in that.
        for file in
            changed.iter().filter(|file| git::is_under(file, path) && files.file(file) != Err(Unreadable::Missing))
        {
            self.add(&mut found, files, file)?;
        }
        discovery.suspects.append(&mut found.suspects);
        for (name, mut drafts) in found.drafts {
            let all = discovery.drafts.entry(name.clone()).or_default();
            all.append(&mut drafts);
            all.sort_by(|a, b| a.file.path.cmp(&b.file.path));
            affected.insert(name);
        }
        Ok(affected)
    }

    /// Whether so many files have been remembered that it is time for a search that forgets some.
    pub fn is_cluttered(&self) -> bool {
        self.known.len() > 2 * self.kept + 1000
    }

    fn add(&mut self, discovery: &mut Discovery, files: &Files<'_>, path: &str) -> Result<()> {
        let mut found = files.walk(path);
        found.retain(|found| found.as_ref().ok().is_none_or(|file| is_data_file(&file.path)));
        let new: Vec<&File> = found.iter().flatten().filter(|file| !self.known.contains_key(file)).collect();
        let scanned = files.read_each(&new, scan)?.into_iter().map(|contents| (contents, 0));
        self.known.extend(new.into_iter().cloned().zip(scanned));
        for found in found {
            let file = match found {
                Ok(file) => file,
                // Git has no empty folders, so reverting the last plan takes `path` with it.
                Err((missing, Unreadable::Missing)) if missing == path => continue,
                Err((path, why)) => {
                    discovery.suspects.push(unreadable(&path, &why));
                    continue;
                }
            };
            let (contents, search) = self.known.entry(file.clone()).or_default();
            *search = self.searches;
            discovery.suspects.extend(contents.suspects.iter().cloned());
            for (name, document) in contents.plans.iter().cloned() {
                discovery.drafts.entry(name).or_default().push(Draft { file: file.clone(), document });
            }
        }
        Ok(())
    }

    /// Forgets the files that the last search did not meet.
    pub fn forget_the_rest(&mut self) {
        self.known.retain(|_, (_, search)| *search == self.searches);
        self.kept = self.known.len();
    }

    /// What is wrong with a file that used to hold a plan, if it now holds anything but Kubernetes objects.
    pub fn garbled(files: &Files<'_>, path: &str) -> Result<Option<Problem>> {
        let Some(Ok(file)) = files.walk(path).into_iter().next() else { return Ok(None) };
        let bytes = match files.read(&file)? {
            Ok(bytes) => bytes,
            Err(why) => return Ok(Some(unreadable(path, &why).problem)),
        };
        let Some(text) = yaml::decode(&bytes) else { return Ok(Some(yaml::not_unicode(path, &bytes))) };
        Ok(yaml::parse(path, &text).into_iter().find_map(|document| match document {
            Ok(document) if ciphertext::encrypted_with(document.value.text("/kind")).is_some() => {
                Some(document.problem("/kind", "this is encrypted, and a plan cannot be; commit it as it was"))
            }
            Ok(document) if document.value.has("/apiVersion") && document.value.has("/kind") => None,
            Ok(document) => {
                Some(document.problem("", "this has no apiVersion or kind; restore them, or delete the file"))
            }
            Err(problem) => Some(problem),
        }))
    }
}

fn unreadable(path: &str, why: &Unreadable) -> Suspect {
    Suspect { problem: Problem::in_file(path, format!("this {why}")), looks_like_a_plan: false }
}

fn scan(file: &File, bytes: Result<Vec<u8>, Unreadable>) -> Contents {
    let mut contents = Contents::default();
    let bytes = match bytes {
        Ok(bytes) => bytes,
        // Repositories keep data in LFS and secrets encrypted, and that must not hold up every removal. If such a
        // file used to be a plan, `Finder::garbled` reports it.
        Err(why) if why.is_stand_in() => return contents,
        Err(why) => return Contents { suspects: vec![unreadable(&file.path, &why)], ..contents },
    };
    let Some(text) = yaml::decode(&bytes) else {
        // It is refused in any case. A NUL beside each letter, as in UTF-16, must not hide that it was meant as a plan.
        let looks_like_a_plan = mentions_plan(&String::from_utf8_lossy(&bytes).replace('\0', ""));
        return Contents {
            suspects: vec![Suspect { problem: yaml::not_unicode(&file.path, &bytes), looks_like_a_plan }],
            ..contents
        };
    };
    // Most files are not ours, and are not worth parsing.
    let lower = text.to_lowercase();
    if !lower.contains("homeward") && !lower.contains("migrationplan") {
        return contents;
    }
    for document in yaml::parse(&file.path, &text) {
        let document = match document {
            Ok(document) => document,
            Err(problem) => {
                contents.suspects.push(Suspect { problem, looks_like_a_plan: mentions_plan(&text) });
                continue;
            }
        };
        let name = document.value.text("/metadata/name");
        let problem = if document.value.items("/items").iter().chain(document.value.items("")).any(is_plan) {
            document.problem("", "a plan cannot be an item of a list; make it a document of its own")
        } else if !is_plan(&document.value) {
            continue;
        } else if is_plan_name(name) {
            contents.plans.push((name.into(), document.into()));
            continue;
        } else {
            let rule = "metadata.name: a plan needs a name of at most 63 lower-case letters, digits, dashes and dots";
            document.problem("/metadata/name", rule)
        };
        contents.suspects.push(Suspect { problem, looks_like_a_plan: true });
    }
    contents
}
