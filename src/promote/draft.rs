//! One plan as it is put together, and the files that it ends as.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde_json::Value;

use super::{argo, caveats, read::Read, request::Request};
use crate::{
    api::Api,
    estate::{Skipped, manifest_of, reason_to_skip},
    kinds::{self, tools::Deployers},
    object::{
        Cluster, FieldManagers, Json, ObjectId,
        json::{ANNOTATIONS, LABELS},
    },
    plan::{
        spec::{self, Approval, ConflictResolution, Cutover, Metadata, MigrationPlan, Pause, Source, Spec, Target},
        yaml,
    },
};

pub struct Draft<'a> {
    pub request: &'a Request<'a>,
    pub manifests: BTreeMap<ObjectId, Value>,
    releases: BTreeSet<String>,
    /// Argo CD's, which track some of the objects.
    applications: BTreeSet<ObjectId>,
}

impl<'a> Draft<'a> {
    /// If the objects were `named`, each one that is left out gets a warning.
    pub fn new(request: &'a Request<'a>, read: Read, named: bool, warnings: &mut Vec<String>) -> Self {
        let Read { objects, releases } = read;
        let mut draft = Self { request, manifests: BTreeMap::new(), releases, applications: BTreeSet::new() };
        let mut secrets = Vec::new();
        for object in objects {
            let id = ObjectId::of(&object);
            let deployers = Deployers::of(&object, &FieldManagers::of(&object)).unwrap_or_default();
            let release = deployers.release.as_deref().or(kinds::helm::revision_in(&id).map(|(name, _)| name));
            let moves_with_its_release = release.is_some_and(|name| draft.releases.contains(name));
            match reason_to_skip(&object) {
                Some(Skipped { why, surprising }) if named || surprising => {
                    warnings.push(format!("{id} is left out: {why}"));
                }
                Some(_) => {}
                None if id.is_secret() && moves_with_its_release && *id.namespace == request.namespace => {}
                None if id.is_secret() => secrets.push(id),
                None => {
                    warnings.extend(caveats::of_an_object(&object, request.route));
                    warnings.extend(caveats::of_deployers(&deployers, moves_with_its_release, request.route));
                    draft.applications.extend(deployers.application);
                    draft.manifests.insert(id, manifest_of(&object, moves_with_its_release));
                }
            }
        }
        warnings.extend(caveats::of_secrets(&secrets, &draft.manifests, request.route));
        draft
    }

    /// A plan creates its Namespace anyway, so that needs a manifest only for what people have put on it.
    pub fn add_its_namespace(&mut self, live: &Value) {
        let manifest = manifest_of(live, false);
        if manifest.has(LABELS) || manifest.has(ANNOTATIONS) || self.manifests.is_empty() {
            self.manifests.entry(ObjectId::of(live)).or_insert(manifest);
        }
    }

    pub async fn plan(&self, api: &impl Api, warnings: &mut Vec<String>) -> Result<MigrationPlan> {
        let Request { route, namespace, name } = self.request;
        let target = |cluster: &Cluster| Target::named(cluster.clone());
        let mut spec =
            Spec { resources: vec!["manifests".into()], namespace: Some(namespace.clone()), ..Spec::default() };
        if route.is_a_move() {
            spec.targets = route.targets.iter().map(target).collect();
            spec.source = Some(Source {
                cluster: route.cluster.clone(),
                retire: route.retire,
                volume_data: None,
                volume_copy: None,
                eviction: None,
                pause: self.pauses(api, warnings).await?,
                helm_releases: self.releases.iter().cloned().collect(),
            });
            let takes_traffic = self.manifests.values().any(kinds::takes_traffic);
            spec.cutover = takes_traffic.then_some(Cutover { approval: Approval::Manual, ..Cutover::default() });
            spec.propagate_deps = true;
        } else {
            spec.targets = vec![target(&route.cluster)];
            spec.conflict_resolution = ConflictResolution::Overwrite;
            spec.preserve_resources_on_deletion = true;
        }
        let metadata = Metadata { name: name.clone(), labels: BTreeMap::new(), annotations: BTreeMap::new() };
        Ok(MigrationPlan { api_version: spec::API_VERSION.into(), kind: spec::KIND.into(), metadata, spec })
    }

    async fn pauses(&self, api: &impl Api, warnings: &mut Vec<String>) -> Result<Vec<Pause>> {
        let mut pauses: Vec<Pause> = Vec::new();
        for application in &self.applications {
            for pause in argo::pauses(api, self.request, application, warnings).await? {
                if !pauses.contains(&pause) {
                    pauses.push(pause);
                }
            }
        }
        Ok(pauses)
    }
}

/// What is in a file that an earlier run may have written.
#[derive(PartialEq, Eq)]
pub enum Occupant {
    /// There is no such file.
    Nobody,
    /// The same object, or nothing, if someone has emptied the file to leave that out.
    TheSame,
    Another,
}

#[derive(Default)]
pub struct Promoted {
    /// By path from `--out`.
    pub files: BTreeMap<String, String>,
    pub plans: usize,
    pub warnings: Vec<String>,
    /// The objects that warnings may be about.
    pub subjects: BTreeSet<String>,
}

impl Promoted {
    /// `folder` is empty, or ends in a slash.
    pub(super) fn add_plan(&mut self, folder: &str, plan: &MigrationPlan) -> Result<()> {
        self.files.insert(format!("{folder}plan.yaml"), yaml::write(plan)?);
        self.plans += 1;
        Ok(())
    }

    pub(super) fn add_manifests(
        &mut self,
        folder: &str,
        draft: &Draft<'_>,
        on_disk: impl Fn(&str, &ObjectId) -> Occupant,
    ) -> Result<()> {
        for (id, manifest) in &draft.manifests {
            self.subjects.insert(id.to_string());
            let legible = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c.to_ascii_lowercase() } else { '-' };
            let is_abroad = !id.namespace.is_empty() && *id.namespace != draft.request.namespace;
            let abroad = if is_abroad { format!("{}-", id.namespace) } else { String::new() };
            let stem: String = format!("{}-{abroad}{}", id.kind.kind, id.name).chars().map(legible).take(120).collect();
            let mut path = format!("{folder}manifests/{stem}.yaml");
            let mut number = 1;
            while self.files.contains_key(&path) || on_disk(&path, id) == Occupant::Another {
                number += 1;
                path = format!("{folder}manifests/{stem}-{number}.yaml");
            }
            let mut manifest = manifest.clone();
            if *id.namespace == draft.request.namespace {
                manifest.unset("/metadata/namespace");
            }
            if on_disk(&path, id) == Occupant::Nobody {
                self.files.insert(path, yaml::write(&manifest)?);
            }
        }
        Ok(())
    }
}
