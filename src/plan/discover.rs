//! Finds the plans and the `Cluster` documents among all the YAML in a repository.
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
    inventory::{Inventory, Member},
    problem::Problem,
    spec::{CLUSTER_KIND, GROUP, KIND, is_plan_name},
    types::Flaw,
    yaml::{self, Document, Lines},
};
use crate::{
    git::{self, File, Files, Unreadable},
    object::{Json, Name, Packed, PlanName},
    words::is_within_typos,
};

/// A document that is meant as a plan, not yet checked.
#[derive(Clone, Debug)]
pub struct Draft {
    pub file: File,
    document: Arc<PlanDocument>,
    /// The clusters of the same commit, if it selects among them.
    pub inventory: Option<Arc<Inventory>>,
}

/// It is kept for as long as its file stays the same, so it is packed. What each commit asks of it is at hand.
#[derive(Debug)]
struct PlanDocument {
    value: Packed,
    lines: Arc<Lines>,
    selects_clusters: bool,
    namespace: Option<String>,
    dependencies: Vec<PlanName>,
}

impl PlanDocument {
    fn new(Document { value, lines }: Document) -> Self {
        Self {
            selects_clusters: value.items("/spec/targets").iter().any(|target| target.has("/clusterAffinity")),
            namespace: value.at("/spec/namespace").as_str().map(Into::into),
            dependencies: value.items("/spec/dependsOn").iter().map(|name| name.text("").into()).collect(),
            value: Packed::new(value),
            lines,
        }
    }
}

impl Draft {
    pub fn document(&self) -> Document {
        Document { value: self.document.value.unpack(), lines: self.document.lines.clone() }
    }

    pub fn namespace(&self) -> Option<&str> {
        self.document.namespace.as_deref()
    }

    /// A path that the plan gives, as a path from the repository's root.
    pub fn path_from_root(&self, path: &str) -> String {
        let folder = git::parent(&self.file.real_path);
        if path.starts_with('/') || folder.is_empty() { path.to_owned() } else { format!("{folder}/{path}") }
    }

    pub fn dependencies(&self) -> impl Iterator<Item = PlanName> {
        self.document.dependencies.iter().cloned()
    }

    pub fn problem(&self, pointer: &str, message: impl std::fmt::Display) -> Problem {
        self.document.lines.problem(pointer, Flaw::new(pointer, message).message)
    }
}

/// A file that cannot be read, and so may hide a plan.
#[derive(Clone, Debug)]
pub struct Suspect {
    pub problem: Problem,
    /// Only then is it an error. Other tools' templates are not ours to judge.
    pub looks_like_a_plan: bool,
    may_be_a_cluster: bool,
}

impl Suspect {
    /// For a file that does not parse. `text` is as much of it as can be made out.
    fn unparsed(problem: Problem, text: &str) -> Self {
        let looks_like_a_plan = mentions_plan(text);
        let may_be_a_cluster = looks_like_a_plan && (!has_kind(text, KIND) || has_kind(text, CLUSTER_KIND));
        Self { problem, looks_like_a_plan, may_be_a_cluster }
    }

    fn broken_cluster(problem: Problem) -> Self {
        Self { problem, looks_like_a_plan: true, may_be_a_cluster: true }
    }

    /// A file that could not be opened at all might hold anything.
    pub fn may_hide_a_plan(&self) -> bool {
        self.looks_like_a_plan || self.problem.line.is_none()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Discovery {
    pub drafts: BTreeMap<PlanName, Vec<Draft>>,
    pub suspects: Vec<Suspect>,
    pub clusters: Vec<Member>,
}

impl Discovery {
    /// Gives the clusters to the plans that select among them. Returns those plans for which they have changed.
    fn share_the_inventory(&mut self) -> BTreeSet<PlanName> {
        let unreadable = self.suspects.iter().filter(|suspect| suspect.may_be_a_cluster);
        let unreadable = unreadable.map(|suspect| suspect.problem.clone()).collect();
        let inventory = Some(Arc::new(Inventory::new(&self.clusters, unreadable)));
        let mut changed = BTreeSet::new();
        for (name, drafts) in &mut self.drafts {
            for draft in
                drafts.iter_mut().filter(|draft| draft.document.selects_clusters && draft.inventory != inventory)
            {
                draft.inventory.clone_from(&inventory);
                changed.insert(name.clone());
            }
        }
        changed
    }
}

#[derive(Default)]
struct Contents {
    clusters: Vec<Member>,
    plans: Vec<(PlanName, Arc<PlanDocument>)>,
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

/// Whether a document is for Homeward to read, and so is no manifest.
pub fn is_ours(document: &Value) -> bool {
    is_cluster(document) || is_plan(document)
}

fn group_of(document: &Value) -> String {
    document.text("/apiVersion").split('/').next().unwrap_or_default().to_lowercase()
}

/// Whether a document is a `Cluster`, or a near miss for one. Many other groups have a kind of that name.
fn is_cluster(document: &Value) -> bool {
    let (group, kind) = (group_of(document), document.text("/kind").to_lowercase());
    let has_lost_its_group = !group.contains('.') && document.text("/apiVersion").ends_with("v1alpha1");
    if is_within_typos(&kind, &CLUSTER_KIND.to_lowercase(), 2) {
        return has_lost_its_group || is_within_typos(&group, GROUP, 3);
    }
    // Any other kind of ours that has nothing of a plan.
    let is_like_a_plan = kind.contains("migration")
        || kind.contains("plan")
        || document.has("/spec/targets")
        || document.has("/spec/resources");
    group == GROUP && !is_like_a_plan
}

/// Whether a document is a plan, or a near miss for one.
fn is_plan(document: &Value) -> bool {
    let group = group_of(document);
    let kind = document.text("/kind");
    let our_kind = is_within_typos(&kind.to_lowercase(), &KIND.to_lowercase(), 2);
    let no_other_owner = !group.contains('.') || is_within_typos(&group, GROUP, 3);
    // `kubectl get migrations -o yaml`, saved as a backup, is not a misspelt plan.
    let exported = kind == "Migration" && !document.has("/spec/resources") && !document.has("/spec/targets");
    (group == GROUP && !exported) || (our_kind && no_other_owner)
}

/// Whether text that does not parse has a line that only a plan or a `Cluster` would have.
fn mentions_plan(text: &str) -> bool {
    has_kind(text, KIND) || uncommented(text).any(|line| line.contains("apiVersion") && line.contains("homeward.dev/"))
}

fn has_kind(text: &str, kind: &str) -> bool {
    uncommented(text).any(|line| line.contains("kind") && words(line).contains(kind))
}

fn uncommented(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(|line| line.split('#').next().unwrap_or_default())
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
        discovery.share_the_inventory();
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
        discovery.clusters.retain(|cluster| !changed.contains(&cluster.file));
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
        discovery.clusters.append(&mut found.clusters);
        for (name, mut drafts) in found.drafts {
            let all = discovery.drafts.entry(name.clone()).or_default();
            all.append(&mut drafts);
            all.sort_by(|a, b| a.file.path.cmp(&b.file.path));
            affected.insert(name);
        }
        affected.append(&mut discovery.share_the_inventory());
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
            discovery.clusters.extend(contents.clusters.iter().cloned());
            for (name, document) in contents.plans.iter().cloned() {
                discovery.drafts.entry(name).or_insert_with(|| Vec::with_capacity(1)).push(Draft {
                    file: file.clone(),
                    document,
                    inventory: None,
                });
            }
        }
        Ok(())
    }

    /// Forgets the files that the last search did not meet.
    pub fn forget_the_rest(&mut self) {
        self.known.retain(|_, (_, search)| *search == self.searches);
        self.kept = self.known.len();
    }

    /// What is wrong with a file that used to hold a plan or a `Cluster`, if it now holds anything but Kubernetes objects.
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
    Suspect {
        problem: Problem::in_file(path, format!("this {why}")),
        looks_like_a_plan: false,
        may_be_a_cluster: false,
    }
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
        let text = String::from_utf8_lossy(&bytes).replace('\0', "");
        return Contents {
            suspects: vec![Suspect::unparsed(yaml::not_unicode(&file.path, &bytes), &text)],
            ..contents
        };
    };
    // Most files are not ours, and are not worth parsing.
    let lower = text.to_lowercase();
    let names_us = lower.contains("homeward") || lower.contains("migrationplan");
    let is_worth_parsing = names_us || (text.contains(CLUSTER_KIND) && has_kind(&text, CLUSTER_KIND));
    if !is_worth_parsing {
        return contents;
    }
    for document in yaml::parse(&file.path, &text) {
        match document {
            Ok(document) => contents.add(file, document),
            Err(problem) if names_us => contents.suspects.push(Suspect::unparsed(problem, &text)),
            Err(_) => {}
        }
    }
    contents
}

impl Contents {
    fn add(&mut self, file: &File, document: Document) {
        let name = document.value.text("/metadata/name");
        let items = || document.value.items("/items").iter().chain(document.value.items(""));
        let broken_plan = |problem| Suspect { problem, looks_like_a_plan: true, may_be_a_cluster: false };
        if items().any(is_cluster) {
            let rule = "a Cluster cannot be an item of a list; make it a document of its own";
            self.suspects.push(Suspect::broken_cluster(document.problem("", rule)));
        } else if items().any(is_plan) {
            let rule = "a plan cannot be an item of a list; make it a document of its own";
            self.suspects.push(broken_plan(document.problem("", rule)));
        } else if is_cluster(&document.value) {
            match Member::parse(&file.path, &document) {
                Ok(cluster) => self.clusters.push(cluster),
                Err(problems) => self.suspects.extend(problems.into_iter().map(Suspect::broken_cluster)),
            }
        } else if is_plan(&document.value) && is_plan_name(name) {
            self.plans.push((name.into(), PlanDocument::new(document).into()));
        } else if is_plan(&document.value) {
            let rule = "metadata.name: a plan needs a name of at most 63 lower-case letters, digits, dashes and dots";
            self.suspects.push(broken_plan(document.problem("/metadata/name", rule)));
        }
    }
}
