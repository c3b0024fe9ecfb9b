//! Builds a kustomization from the commit's own files.
//!
//! Everything that it names is found in the commit first, and copied to a scratch folder. So the program never
//! sees another file, and is never given an address to fetch. It runs with no plugins and an empty environment.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::{
    problem::Problem,
    scratch::{Built, Contents, Scratch, Unbuilt},
    secrets::{self, Opened, WithoutAKey},
    sops::Encrypted,
    types::Flaw,
    yaml::{self, Document},
};
use crate::{
    git::{self, File, Files},
    object::{Json, json::child, marks},
    program::{self, Failure},
};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// Where a kustomization, or the configuration of one of kustomize's own transformers, names a file or a folder.
const REFERENCES: [&str; 14] = [
    "resources/*",
    "bases/*",
    "components/*",
    "crds/*",
    "configurations/*",
    "patches/*/path",
    "patchesJson6902/*/path",
    "patchesStrategicMerge/*",
    "replacements/*/path",
    "openapi/path",
    "path",
    "paths/*",
    "targetFilePath",
    "env",
];
const IN_GENERATOR: [&str; 3] = ["files/*", "envs/*", "env"];
const PLUGINS: [&str; 3] = ["generators/*", "transformers/*", "validators/*"];

pub fn is_kustomization(path: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| NAMES.contains(&name))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kustomization {
    root: File,
    /// By the path at which kustomize will look for each.
    files: BTreeMap<String, File>,
    /// Folders that are named through a link, and where they really are.
    links: BTreeMap<String, String>,
    /// All that it names was found.
    complete: bool,
}

/// Kustomize reads its files with Go's JSON decoder, which ignores the case of keys. Under Unicode's folding, which
/// Go follows, the long s and the Kelvin sign are cases of `s` and `k`.
fn fold_case(text: &str) -> String {
    let fold = |letter: char| match letter {
        '\u{17f}' => 's',
        '\u{212a}' => 'k',
        other => other.to_ascii_lowercase(),
    };
    text.chars().map(fold).collect()
}

/// The pointers to the values at `path`, in which `*` is every item. A key that is given in several spellings is
/// followed in each, since Kustomize may merge them.
fn pointers(root: &Value, path: &str) -> Vec<String> {
    let mut found = vec![String::new()];
    for step in path.split('/').map(fold_case) {
        let mut below = Vec::new();
        for at in &found {
            if step == "*" {
                below.extend((0..root.items(at).len()).map(|index| format!("{at}/{index}")));
            } else {
                below.extend(root.fields(at).filter(|(key, _)| fold_case(key) == step).map(|(key, _)| child(at, key)));
            }
        }
        found = below;
    }
    found
}

/// The strings at `path`, with their pointers.
fn select<'a>(root: &'a Value, path: &str) -> Vec<(String, &'a str)> {
    pointers(root, path)
        .into_iter()
        .filter_map(|pointer| Some((pointer.clone(), root.at(&pointer).as_str()?)))
        .collect()
}

/// Some fields take YAML in place of a path.
fn is_inline(text: &str) -> bool {
    text.contains('\n') || text.trim_start().starts_with('{')
}

/// A file or folder that a kustomization names.
struct Named<'a> {
    /// Where the name is in the document.
    pointer: String,
    name: &'a str,
    /// If it configures a transformer or a generator, the folder that its own paths start from.
    plugin_root: Option<&'a str>,
}

/// All that `document`, whose paths start from `folder`, names.
fn named_paths<'a>(document: &'a Value, folder: &'a str, plugin_root: Option<&'a str>) -> Vec<Named<'a>> {
    let mut named = Vec::new();
    for (pointer, name) in REFERENCES.iter().flat_map(|path| select(document, path)) {
        named.push(Named { pointer, name, plugin_root });
    }
    for list in ["configMapGenerator/*/", "secretGenerator/*/", ""] {
        for (pointer, text) in IN_GENERATOR.iter().flat_map(|field| select(document, &format!("{list}{field}"))) {
            // A generator's file may be written as `key=path`.
            let name = text.split_once('=').map_or(text, |(_, path)| path);
            named.push(Named { pointer, name, plugin_root });
        }
    }
    for (pointer, name) in PLUGINS.iter().flat_map(|path| select(document, path)) {
        named.push(Named { pointer, name, plugin_root: Some(folder) });
    }
    named.retain(|named| !named.name.is_empty());
    named
}

struct Gatherer<'a> {
    files: &'a Files<'a>,
    found: Kustomization,
    problems: Vec<Problem>,
    /// Files still to be read: each with the folder that its paths start from, if it configures a transformer.
    ahead: Vec<(File, Option<String>)>,
    visited: BTreeSet<(String, Option<String>)>,
}

impl Gatherer<'_> {
    fn read(&mut self, file: &File, plugin_root: Option<String>) -> Result<()> {
        let text = self.files.read(file)?.ok().and_then(|bytes| yaml::decode(&bytes)).unwrap_or_default();
        for document in yaml::parse(&file.path, &text) {
            match document {
                Ok(document) => self.follow(&document, git::parent(&file.real_path), plugin_root.as_deref(), file),
                Err(problem) => self.problems.push(problem),
            }
        }
        Ok(())
    }

    fn follow(&mut self, document: &Document, own_folder: &str, plugin_root: Option<&str>, file: &File) {
        let value = &document.value;
        // Paths in a transformer's configuration start from the kustomization that names it, not from its own folder.
        let folder = if is_kustomization(&file.path) { own_folder } else { plugin_root.unwrap_or(own_folder) };
        let mut refuse = |pointer: &str, message: &str| {
            self.problems.push(document.problem(pointer, Flaw::new(pointer, message).message));
        };
        let charts = ["helmCharts", "helmChartInflationGenerator"].into_iter().flat_map(|field| pointers(value, field));
        for pointer in charts.filter(|pointer| value.has(pointer)) {
            refuse(&pointer, "kustomize is not given Helm; commit the chart, and list it in the plan's spec.charts");
        }
        let mut inline = Vec::new();
        for Named { pointer, name, plugin_root } in named_paths(value, folder, plugin_root) {
            if is_inline(name) {
                if plugin_root.is_some() {
                    inline.extend(yaml::parse(&file.path, name).into_iter().flatten());
                }
                continue;
            }
            let path =
                if name.starts_with('/') || folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") };
            let remote = name.contains("://") || name.starts_with("git@") || name.starts_with("github.com");
            let (real, shown) = match self.files.resolve(&path) {
                _ if remote => {
                    refuse(&pointer, "nothing is fetched; copy what this names into the repository");
                    continue;
                }
                Err(why) => {
                    refuse(&pointer, &format!("{name} {why}"));
                    continue;
                }
                Ok(real) => (real.clone(), git::normalise(&path).unwrap_or(real)),
            };
            let found = match self.files.file(&real) {
                Ok(file) => Some((shown, file)),
                Err(_) => {
                    if shown != real {
                        self.found.links.insert(shown, real.clone());
                    }
                    let inside = NAMES.iter().find_map(|name| self.files.file(&format!("./{real}/{name}")).ok());
                    inside.map(|file| (file.path.clone(), file))
                }
            };
            let Some((place, found)) = found else {
                refuse(&pointer, &format!("{name} has no kustomization.yaml; add one, or list its files"));
                continue;
            };
            let root = plugin_root.map(str::to_owned);
            if (root.is_some() || is_kustomization(&found.path)) && self.visited.insert((place.clone(), root.clone())) {
                self.ahead.push((found.clone(), root));
            }
            self.found.files.insert(place, found);
        }
        for document in inline {
            self.follow(&document.without_lines(), folder, Some(folder), file);
        }
    }
}

impl Kustomization {
    pub fn gather(root: &File, files: &Files<'_>, problems: &mut Vec<Problem>) -> Result<Self> {
        let own = BTreeMap::from([(root.real_path.clone(), root.clone())]);
        let found = Self { root: root.clone(), files: own, links: BTreeMap::new(), complete: true };
        let ahead = vec![(root.clone(), None)];
        let mut gatherer = Gatherer { files, found, problems: Vec::new(), ahead, visited: BTreeSet::new() };
        while let Some((file, plugin_root)) = gatherer.ahead.pop() {
            gatherer.read(&file, plugin_root)?;
        }
        let complete = gatherer.problems.is_empty();
        problems.append(&mut gatherer.problems);
        Ok(Self { complete, ..gatherer.found })
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.files.values()
    }

    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.files().map(|file| file.real_path.clone())
    }

    /// The outer error is a failure of the repository or the disk.
    pub fn build(&self, files: &Files<'_>, without_a_key: WithoutAKey) -> Result<Result<Opened, Unbuilt>> {
        if !self.complete {
            return Ok(Err(Unbuilt::Refused(Vec::new())));
        }
        let contents = match Contents::read(&self.files, files)? {
            Ok(contents) => contents,
            Err(unbuilt) => return Ok(Err(unbuilt)),
        };
        // A generator's options may say that the app decrypts its files itself.
        let mut kustomizations = contents.files.iter().filter(|(path, _)| is_kustomization(path));
        let generates_ciphertext =
            kustomizations.any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(marks::CIPHERTEXT));
        let found =
            contents.files.iter().filter_map(|(path, bytes)| Some((path.clone(), Encrypted::find(path, bytes)?)));
        let encrypted = found.filter(|(_, file)| !generates_ciphertext || file.is_a_manifest()).collect();
        secrets::open(contents, encrypted, without_a_key, |contents| self.run(contents))
    }

    fn run(&self, contents: &Contents) -> Result<Built> {
        let scratch = Scratch::new(contents)?;
        let secret = contents.is_secret || contents.files.values().any(|bytes| may_hold_a_secret(bytes));
        for (link, real) in self.links.iter().filter(|(link, _)| !scratch.root().join(link).exists()) {
            std::os::unix::fs::symlink(scratch.root().join(real), scratch.make_room(link)?)?;
        }
        let folder = git::parent(&self.root.real_path);
        let run = |name: &str, verb: &str| program::run(name, &[verb, "."], &scratch.root().join(folder), b"");
        let output = match run("kustomize", "build") {
            Err(Failure::Missing) => run("kubectl", "kustomize"),
            output => output,
        };
        let problem = |message: String| Problem::in_file(&self.root.path, message);
        Ok(match output {
            Ok(output) => {
                let documents = yaml::parse(&self.root.path, &String::from_utf8_lossy(&output));
                let documents = documents.into_iter().map(|document| document.map(Document::without_lines));
                documents.collect::<Result<_, _>>().map_err(|found| Unbuilt::Refused(vec![problem(found.message)]))
            }
            Err(Failure::Missing) => Err(Unbuilt::NotRun(problem(
                "building this needs kustomize or kubectl; put one of them on PATH".into(),
            ))),
            Err(Failure::Unfinished(why)) => Err(Unbuilt::NotRun(problem(format!("kustomize {why}; try it by hand")))),
            Err(Failure::Refused(said)) => {
                let said = if secret {
                    "its message is withheld, since it may quote a Secret".into()
                } else {
                    scratch.as_in_the_repository(&said)
                };
                let message = format!("kustomize refuses this: {said}; try `kustomize build ./{folder}`");
                Err(Unbuilt::Refused(vec![problem(message)]))
            }
        })
    }
}

fn may_hold_a_secret(bytes: &[u8]) -> bool {
    yaml::decode(bytes).is_none_or(|text| {
        text.contains(": Secret") || text.contains("\"Secret\"") || fold_case(&text).contains("secretgenerator")
    })
}
