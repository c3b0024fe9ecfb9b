//! Renders a chart from the commit's own files, with the real `helm`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::{
    discover::Draft,
    hooks,
    problem::Problem,
    scratch::{Built, Contents, Scratch, Unbuilt},
    secrets::{self, Opened, WithoutAKey},
    sops::Encrypted,
    spec,
    yaml::{self, Document},
};
use crate::{
    git::{self, File, Files, Unreadable},
    kinds::{helm, schema::KUBERNETES},
    object::{Json, ObjectId, borrowed::Borrow, json::items_mut},
    program::{self, Failure},
    words::some,
};

/// The two renderings are made in time zones that are more than a day apart, so that even a date shows as a difference.
const TIME_ZONES: [&str; 2] = ["Etc/GMT+12", "Etc/GMT-14"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chart {
    written: spec::Chart,
    /// The start of a problem at its entry in the plan.
    entry: Problem,
    namespace: String,
    /// Its folder or its archive, from the repository's root.
    root: String,
    values_files: Vec<String>,
    /// By the path at which helm will look for each.
    files: BTreeMap<String, File>,
}

impl Chart {
    /// The chart at `pointer` in the plan. None if that entry has errors, which the plan's own check reports.
    pub fn gather(draft: &Draft, pointer: &str, files: &Files<'_>, problems: &mut Vec<Problem>) -> Option<Self> {
        let written = spec::Chart::deserialize(draft.document().value.at(pointer))
            .ok()
            .filter(|chart| chart.flaws("").is_empty())?;
        let known = problems.len();
        let mut refuse = |field: &str, name: &str, why: Unreadable| {
            problems.push(draft.problem(&format!("{pointer}/{field}"), format!("{name} {why}")))
        };
        let root = files
            .resolve(&draft.path_from_root(&written.path))
            .map_err(|why| refuse("path", &written.path, why))
            .ok()?;
        let mut found = BTreeMap::new();
        for file in files.walk(&root) {
            match file {
                Ok(file) => drop(found.insert(file.path.clone(), file)),
                Err((path, why)) => refuse("path", &path, why),
            }
        }
        let mut values_files = Vec::new();
        for (index, name) in written.values_files.iter().enumerate() {
            match files
                .file(&draft.path_from_root(name))
                .or_else(|why| files.file(&format!("./{root}/{name}")).or(Err(why)))
            {
                Ok(file) => {
                    values_files.push(file.real_path.clone());
                    found.insert(file.real_path.clone(), file);
                }
                Err(why) => refuse(&format!("valuesFiles/{index}"), name, why),
            }
        }
        let namespace = written.namespace.as_deref().or(draft.namespace()).unwrap_or("default").into();
        (problems.len() == known).then(|| Self {
            entry: draft.problem(pointer, ""),
            written,
            namespace,
            root,
            values_files,
            files: found,
        })
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.files.values()
    }

    /// A change to any of these renders the chart again. A values file may come to be beside the plan.
    pub fn paths(&self, draft: &Draft) -> impl Iterator<Item = String> {
        let linked =
            self.files().filter(|file| !git::is_under(&file.real_path, &self.root)).map(|file| file.real_path.clone());
        [self.root.clone()].into_iter().chain(linked).chain(self.values_beside_the_plan(draft))
    }

    /// Whether or not they are there.
    pub fn values_beside_the_plan(&self, draft: &Draft) -> impl Iterator<Item = String> {
        self.written.values_files.iter().filter_map(|name| git::normalise(&draft.path_from_root(name)))
    }

    /// The outer error is a failure of the repository or the disk. `warnings` gets the hooks that are left out here.
    pub fn build(
        &self,
        files: &Files<'_>,
        without_a_key: WithoutAKey,
        warnings: &mut Vec<Problem>,
    ) -> Result<Result<Opened, Unbuilt>> {
        let contents = match Contents::read(&self.files, files)? {
            Ok(contents) => contents,
            Err(unbuilt) => return Ok(Err(unbuilt)),
        };
        let find = |path: &String| Some((path.clone(), Encrypted::find(path, contents.files.get(path)?)?));
        let encrypted = self.values_files.iter().filter_map(find).collect();
        let mut left_out = None;
        let opened = secrets::open(contents, encrypted, without_a_key, |contents| {
            let mut hooks = Vec::new();
            let built = self.render_twice(contents, &mut hooks);
            left_out.get_or_insert(hooks);
            built
        });
        warnings.extend(left_out.into_iter().flatten());
        opened
    }

    /// A chart that makes up a password or a certificate would replace it with each commit, and with each restart.
    fn render_twice(&self, contents: &Contents, left_out: &mut Vec<Problem>) -> Result<Built> {
        let scratch = Scratch::new(contents)?;
        let [first, second] = TIME_ZONES.map(|zone| self.render(&scratch, contents.is_secret, zone));
        let (first, second) = match first.and_then(|first| Ok((first, second?))) {
            Ok(both) => both,
            Err(unbuilt) => return Ok(Err(unbuilt)),
        };
        let mut documents = Vec::new();
        let mut problems = Vec::new();
        for (index, mut document) in first.into_iter().enumerate() {
            let again = second.get(index).map_or(&Value::Null, |again| &again.value);
            let changing = Borrow::between("", &document.value, again).fields;
            // Tests often have random names, and so do the Jobs that run at each upgrade.
            if hooks::never_runs(&document.value)
                || (!changing.is_empty() && hooks::is_left_out(&document.value, false))
            {
                left_out.extend(hooks::remark(&document.value, false).map(|remark| self.entry.continued(&remark)));
            } else if changing.is_empty() {
                self.complete(&mut document.value);
                documents.push(document);
            } else {
                problems.push(self.entry.continued(&format!(
                    "{} is rendered differently each time, at {}; give the chart a fixed value for that, or an existing Secret",
                    ObjectId::of(&document.value),
                    some(changing.keys(), 5)
                )));
            }
        }
        Ok(if problems.is_empty() { Ok(documents) } else { Err(Unbuilt::Refused(problems)) })
    }

    /// Does to a rendered object what `helm install` would.
    fn complete(&self, object: &mut Value) {
        if object.text("/kind") == "List" {
            return items_mut(object, "/items").for_each(|item| self.complete(item));
        }
        if !object.at("/metadata").is_object() {
            return;
        }
        if self.written.namespace.is_some() && object.text("/metadata/namespace").is_empty() {
            object.set("/metadata/namespace", self.namespace.as_str());
        }
        if hooks::is_a_hook(object) {
            hooks::keep_install_events(object);
        } else {
            helm::mark(object, &self.written.release_name, &self.namespace);
        }
    }

    fn render(&self, scratch: &Scratch, is_secret: bool, time_zone: &str) -> Built {
        let spec::Chart { release_name, values, kube_version, api_versions, .. } = &self.written;
        let mut arguments = vec![
            "template".into(),
            release_name.clone(),
            format!("./{}", self.root),
            format!("--namespace={}", self.namespace),
            format!("--kube-version={}", kube_version.as_ref().map_or(KUBERNETES.into(), spec::Scalar::text)),
            "--include-crds".into(),
        ];
        arguments.extend(api_versions.iter().map(|version| format!("--api-versions={version}")));
        // The flag takes a list in the form of CSV.
        arguments.extend(self.values_files.iter().map(|path| format!("--values=\"./{}\"", path.replace('"', "\"\""))));
        arguments.push("--values=-".into());
        let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
        let input = Value::from(values.clone().unwrap_or_default()).to_string();

        let refused = |message: String| Unbuilt::Refused(vec![self.entry.continued(&message)]);
        match program::run_with("helm", &arguments, &scratch.root(), input.as_bytes(), &[("TZ", time_zone.into())]) {
            Ok(output) => {
                let documents = yaml::parse_chart_output(&self.root, &String::from_utf8_lossy(&output));
                let documents = documents.into_iter().map(|document| document.map(Document::without_lines));
                documents
                    .collect::<Result<_, _>>()
                    .map_err(|problem| refused(format!("in what it renders, {}", problem.message)))
            }
            Err(Failure::Missing) => {
                Err(Unbuilt::NotRun(self.entry.continued("rendering this needs helm; put it on PATH")))
            }
            Err(Failure::Unfinished(why)) => {
                Err(Unbuilt::NotRun(self.entry.continued(&format!("helm {why}; try it by hand"))))
            }
            Err(Failure::Refused(said)) => {
                let said = if is_secret {
                    "its message is withheld, since it may quote a secret".into()
                } else {
                    scratch.as_in_the_repository(&said)
                };
                Err(refused(format!("helm refuses this: {said}; try `helm template {release_name} ./{}`", self.root)))
            }
        }
    }
}
