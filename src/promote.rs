//! From live objects to a plan and manifests that a person would be glad to review.

mod argo;
mod helm;
mod read;
mod request;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::read::Read;
pub use self::request::{Choice, Request};
use crate::{
    api::Api,
    kinds::{self, Kind, is_generated, tools::Deployers},
    object::{
        Cluster, FieldManagers, Json, ObjectId,
        borrowed::{self, Stamp},
        marks,
    },
    plan::{
        hooks,
        spec::{
            self, Approval, ConflictResolution, Cutover, Metadata, MigrationPlan, Pause, Retire, Source, Spec, Target,
        },
        yaml,
    },
    words::gather,
    world::{Live, Owner},
};

pub struct Promoted {
    /// By path from the plan's folder.
    pub files: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

pub async fn promote(api: &impl Api, request: &Request) -> Result<Promoted> {
    let mut warnings = Vec::new();
    let Read { objects, releases } = read::read(api, request, &mut warnings).await?;
    let named = matches!(request.choice, Choice::Named(_));
    let mut kept = BTreeMap::new();
    let mut secrets = Vec::new();
    let mut applications = BTreeSet::new();
    for object in objects {
        let id = ObjectId::of(&object);
        let deployers = Deployers::of(&object, &FieldManagers::of(&object)).unwrap_or_default();
        let release = deployers.release.as_deref().or(kinds::helm::revision_in(&id).map(|(name, _)| name));
        let moves_with_its_release = release.is_some_and(|name| releases.contains(name));
        match reason_to_skip(&object) {
            Some(Skipped { why, surprising }) => {
                if named || surprising {
                    warnings.push(format!("{id} is left out: {why}"));
                }
            }
            None if id.is_secret() && moves_with_its_release && *id.namespace == request.namespace => {}
            None if id.is_secret() => secrets.push(id),
            None => {
                let caveats =
                    [caveat(&object, request), caveat_of_deployers(&deployers, moves_with_its_release, request)];
                warnings.extend(caveats.into_iter().flatten());
                applications.extend(deployers.application);
                kept.insert(id, manifest(object, request, moves_with_its_release));
            }
        }
    }
    warnings.extend(secrets_left_behind(&secrets, &kept, request));
    let why = if warnings.is_empty() { "check -n and the selector".into() } else { warnings.join("; ") };
    ensure!(!kept.is_empty(), "there is nothing to promote in {} on {}: {why}", request.namespace, request.cluster);

    let mut pauses: Vec<Pause> = Vec::new();
    for application in applications.iter().filter(|_| !request.targets.is_empty()) {
        for pause in argo::pauses(api, request, application, &mut warnings).await? {
            if !pauses.contains(&pause) {
                pauses.push(pause);
            }
        }
    }
    let plan = plan(request, kept.values().any(kinds::takes_traffic), pauses, releases);
    let mut files = BTreeMap::from([("plan.yaml".to_owned(), yaml::write(&plan)?)]);
    for (id, manifest) in kept {
        let legible = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c.to_ascii_lowercase() } else { '-' };
        let stem: String = format!("{}-{}", id.kind.kind, id.name).chars().map(legible).take(120).collect();
        let paths =
            (1..).map(|n| if n == 1 { format!("manifests/{stem}.yaml") } else { format!("manifests/{stem}-{n}.yaml") });
        let path =
            paths.take(files.len() + 1).find(|path| !files.contains_key(path)).context("no file name is free")?;
        files.insert(path, yaml::write(&manifest)?);
    }
    let warnings =
        gather(warnings.into_iter().map(|warning| (warning, ()))).into_iter().map(|(once, _)| once).collect();
    Ok(Promoted { files, warnings })
}

fn secrets_left_behind(secrets: &[ObjectId], kept: &BTreeMap<ObjectId, Value>, request: &Request) -> Vec<String> {
    if request.targets.is_empty() {
        let warning = "Secrets are left out of Git, and stay on the cluster as they are";
        return Vec::from_iter((!secrets.is_empty()).then(|| warning.into()));
    }
    // The manifests may name no namespace any more.
    let named_by = |(user, manifest): (&ObjectId, &Value)| {
        let namespace = user.namespace.clone();
        kinds::references(manifest).into_iter().map(move |named| ObjectId { namespace: namespace.clone(), ..named.id })
    };
    let needed: BTreeSet<ObjectId> = kept.iter().flat_map(named_by).collect();
    let warning = |secret| {
        format!(
            "{secret} is left out, and no object names it, so it will not be copied; put it on the targets yourself"
        )
    };
    secrets.iter().filter(|secret| !needed.contains(secret)).map(warning).collect()
}

/// Why an object does not belong in Git.
struct Skipped {
    why: &'static str,
    /// Someone might have expected it there, so they are told even if they did not name it.
    surprising: bool,
}

fn reason_to_skip(object: &Value) -> Option<Skipped> {
    if object.has("/metadata/ownerReferences") {
        Some(Skipped { why: "it is made by its owner", surprising: false })
    } else if is_generated(object) || kinds::is_token(object) {
        Some(Skipped { why: "each cluster makes its own", surprising: false })
    } else if object.has("/metadata/deletionTimestamp") {
        Some(Skipped { why: "it is being deleted", surprising: true })
    } else if Live::new(object.clone(), "").pods.is_finished()
        || matches!(object.text("/status/phase"), "Succeeded" | "Failed") && object.text("/kind") == "Pod"
    {
        Some(Skipped { why: "it has finished, and would run again", surprising: true })
    } else if object.annotation(marks::DECRYPTED).is_some() {
        Some(Skipped { why: "it holds what SOPS has decrypted; list its encrypted file instead", surprising: true })
    } else if hooks::is_left_out(object, false) {
        Some(Skipped { why: "it is a hook, and would run again", surprising: true })
    } else {
        None
    }
}

/// It names no object, so that it is said once.
fn caveat_of_deployers(deployers: &Deployers, moves_with_its_release: bool, request: &Request) -> Option<String> {
    if *deployers == Deployers::default() {
        return None;
    }
    if request.targets.is_empty() {
        return Some(format!(
            "{} manages objects here; stop it from doing so before Homeward takes them over",
            deployers.describe()
        ));
    }
    let release = deployers.release.as_ref().filter(|_| !moves_with_its_release)?;
    Some(format!("Helm will not know the release {release} on the targets; to move it whole, use --release {release}"))
}

fn caveat(object: &Value, request: &Request) -> Option<String> {
    let id = ObjectId::of(object);
    let live = Live::new(object.clone(), "");
    let moving = !request.targets.is_empty();
    match &live.owner {
        Owner::Foreign(owner) => Some(format!("{id} is managed by {owner}, which may conflict with this plan")),
        _ if moving && Kind::of(&id.kind).is_custom() => {
            Some(format!("{id} needs its CRD on the targets, and on a Karmada hub"))
        }
        _ if moving && live.pods.mount_volumes() => {
            Some(format!("{id} keeps data in a volume, which does not move with it unless source.volumeData is Copy"))
        }
        _ => None,
    }
}

fn manifest(object: Value, request: &Request, moves_with_its_release: bool) -> Value {
    // An object that an earlier move stopped or paused is promoted as it was.
    let mut object = borrowed::given_back(object);
    if let Some(stamp) = Stamp::of_pause(&object) {
        stamp.resume(&mut object);
    }
    let portable = if moves_with_its_release { kinds::helm::portable_with_its_marks } else { kinds::portable };
    let mut manifest = portable(object.clone());
    // These give the order in which the objects are applied.
    for key in hooks::ANNOTATIONS {
        if let Some(value) = object.annotation(key) {
            manifest.set_annotation(key, value);
        }
    }
    hooks::keep_install_events(&mut manifest);
    if manifest.text("/metadata/namespace") == request.namespace {
        manifest.unset("/metadata/namespace");
    }
    manifest.unset("/metadata/generateName");
    kinds::remove_defaults(&mut manifest);
    manifest
}

fn plan(request: &Request, takes_traffic: bool, pause: Vec<Pause>, releases: BTreeSet<String>) -> MigrationPlan {
    let target = |cluster: &Cluster| Target::named(cluster.clone());
    let mut spec =
        Spec { resources: vec!["manifests".into()], namespace: Some(request.namespace.clone()), ..Spec::default() };
    if request.targets.is_empty() {
        spec.targets = vec![target(&request.cluster)];
        spec.conflict_resolution = ConflictResolution::Overwrite;
        spec.preserve_resources_on_deletion = true;
    } else {
        spec.targets = request.targets.iter().collect::<BTreeSet<_>>().into_iter().map(target).collect();
        spec.source = Some(Source {
            cluster: request.cluster.clone(),
            retire: Retire::Keep,
            volume_data: None,
            volume_copy: None,
            eviction: None,
            pause,
            helm_releases: releases.into_iter().collect(),
        });
        spec.cutover = takes_traffic.then_some(Cutover { approval: Approval::Manual, ..Cutover::default() });
        spec.propagate_deps = true;
    }
    let metadata = Metadata { name: request.name.clone(), labels: BTreeMap::new(), annotations: BTreeMap::new() };
    MigrationPlan { api_version: spec::API_VERSION.into(), kind: spec::KIND.into(), metadata, spec }
}
