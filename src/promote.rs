//! From live objects to a plan and manifests that a person would be glad to review.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use serde_json::Value;

use crate::{
    api::{Address, Api, Cause, Resource, Silent},
    kinds::{self, Kind, is_generated},
    object::{Cluster, Json, ObjectId, PlanName, borrowed::Stamp},
    plan::{
        spec::{self, Approval, ConflictResolution, Cutover, Metadata, MigrationPlan, Retire, Source, Spec, Target},
        yaml,
    },
    world::{Live, Owner, Place},
};

pub enum Choice {
    /// As `KIND/NAME`.
    Named(Vec<String>),
    /// By a label selector. An empty one takes the whole namespace.
    Labelled(String),
}

pub struct Request {
    pub cluster: Cluster,
    pub namespace: String,
    pub choice: Choice,
    /// Empty for a takeover in place.
    pub targets: Vec<Cluster>,
    pub name: PlanName,
}

pub struct Promoted {
    /// By path from the plan's folder.
    pub files: BTreeMap<String, String>,
    pub warnings: Vec<String>,
}

pub async fn promote(api: &impl Api, request: &Request) -> Result<Promoted> {
    let mut warnings = Vec::new();
    let objects = read(api, request, &mut warnings).await?;
    let named = matches!(request.choice, Choice::Named(_));
    let mut kept = BTreeMap::new();
    let mut secrets = Vec::new();
    for object in objects {
        let id = ObjectId::of(&object);
        match reason_to_skip(&object) {
            Some(Skipped { why, surprising }) => {
                if named || surprising {
                    warnings.push(format!("{id} is left out: {why}"));
                }
            }
            None if id.is_secret() => secrets.push(id),
            None => {
                warnings.extend(caveat(&object, request));
                kept.insert(id, manifest(object));
            }
        }
    }
    // The manifests name no namespace any more.
    let in_place = |id: ObjectId| ObjectId::new(id.kind, &request.namespace, &id.name);
    let needed: BTreeSet<_> = kept.values().flat_map(kinds::references).map(|named| in_place(named.id)).collect();
    for secret in secrets.iter().filter(|secret| !request.targets.is_empty() && !needed.contains(secret)) {
        warnings.push(format!(
            "{secret} is left out, and no object names it, so it will not be copied; put it on the targets yourself"
        ));
    }
    if request.targets.is_empty() && !secrets.is_empty() {
        warnings.push("Secrets are left out of Git, and stay on the cluster as they are".into());
    }
    let why = if warnings.is_empty() { "check -n and the selector".into() } else { warnings.join("; ") };
    ensure!(!kept.is_empty(), "there is nothing to promote in {} on {}: {why}", request.namespace, request.cluster);

    let mut files = BTreeMap::from([(
        "plan.yaml".to_owned(),
        yaml::write(&plan(request, kept.values().any(kinds::takes_traffic)))?,
    )]);
    for (id, manifest) in kept {
        let legible = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c.to_ascii_lowercase() } else { '-' };
        let stem: String = format!("{}-{}", id.kind.kind, id.name).chars().map(legible).take(120).collect();
        let paths =
            (1..).map(|n| if n == 1 { format!("manifests/{stem}.yaml") } else { format!("manifests/{stem}-{n}.yaml") });
        let path =
            paths.take(files.len() + 1).find(|path| !files.contains_key(path)).context("no file name is free")?;
        files.insert(path, yaml::write(&manifest)?);
    }
    Ok(Promoted { files, warnings })
}

async fn read(api: &impl Api, request: &Request, warnings: &mut Vec<String>) -> Result<Vec<Value>> {
    let cluster = &request.cluster;
    let place = Place::Member(cluster.clone());
    let (resources, silent) = api.resources(&place).await.with_context(|| format!("reading {cluster}"))?;
    for Silent { api_version, .. } in silent {
        warnings.push(format!("{cluster} does not answer for {api_version}, so its objects are left out"));
    }
    match &request.choice {
        Choice::Named(names) => read_named(api, request, &resources, names).await,
        Choice::Labelled(selector) => read_labelled(api, request, &resources, selector, warnings).await,
    }
}

async fn read_named(api: &impl Api, request: &Request, resources: &[Resource], names: &[String]) -> Result<Vec<Value>> {
    let cluster = &request.cluster;
    let mut objects = Vec::new();
    for text in names {
        let Some((kind, name)) = text.split_once('/').filter(|(_, name)| !name.is_empty()) else {
            bail!("{text}: write KIND/NAME");
        };
        let Some(resource) = resources.iter().find(|resource| answers_to(resource, kind)) else {
            bail!("{text}: {cluster} has no kind named {kind}");
        };
        let at = address(request, resource, name);
        let object = api.get(&at).await?;
        objects.push(object.with_context(|| format!("{} is not on {cluster}; check the name and -n", at.id))?);
    }
    Ok(objects)
}

async fn read_labelled(
    api: &impl Api,
    request: &Request,
    resources: &[Resource],
    selector: &str,
    warnings: &mut Vec<String>,
) -> Result<Vec<Value>> {
    let kinds = resources.iter().filter(|resource| resource.namespaced && resource.stored && !is_transient(resource));
    let addresses: Vec<Address> = kinds.map(|resource| address(request, resource, "")).collect();
    let listings = join_all(addresses.iter().map(|at| api.list(at, selector))).await;
    let mut objects = Vec::new();
    for (at, listing) in addresses.iter().zip(listings) {
        let kind = &at.id.kind.kind;
        match listing {
            Ok(listing) => objects.extend(listing.items),
            Err(error) if error.cause == Cause::Forbidden => warnings.push(format!("{kind} is left out: {error}")),
            Err(error) => bail!("listing {kind} on {}: {error}", request.cluster),
        }
    }
    Ok(objects)
}

/// Whether its objects are only the running state of other things.
fn is_transient(resource: &Resource) -> bool {
    match &*resource.kind.kind {
        "Event" => true,
        "Lease" | "ControllerRevision" => !Kind::of(&resource.kind).is_custom(),
        _ => false,
    }
}

fn address(request: &Request, resource: &Resource, name: &str) -> Address {
    let namespace = if resource.namespaced { request.namespace.as_str() } else { "" };
    Address {
        place: Place::Member(request.cluster.clone()),
        api_version: resource.api_version.as_str().into(),
        id: ObjectId::new(resource.kind.clone(), namespace, name),
    }
}

/// As kubectl takes it: a kind, plural, singular or short name, with or without its group.
fn answers_to(resource: &Resource, text: &str) -> bool {
    let (name, group) = text.split_once('.').map_or((text, None), |(name, group)| (name, Some(group)));
    let names = [&*resource.kind.kind, &resource.plural].into_iter().chain(resource.aliases.iter().map(String::as_str));
    let version_and_group = resource.api_version.split('/').rev().collect::<Vec<_>>().join(".");
    group.is_none_or(|group| group == &*resource.kind.group || group == version_and_group)
        && names.into_iter().any(|known| !known.is_empty() && known.eq_ignore_ascii_case(name))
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
    } else {
        None
    }
}

fn caveat(object: &Value, request: &Request) -> Option<String> {
    let id = ObjectId::of(object);
    let live = Live::new(object.clone(), "");
    let moving = !request.targets.is_empty();
    match (&live.owner, live.deployers.as_ref().map(|deployers| deployers.describe())) {
        (Owner::Foreign(owner), _) => Some(format!("{id} is managed by {owner}, which may conflict with this plan")),
        (_, Some(tool)) => {
            Some(format!("{tool} tracks {id}; stop it from doing so before Homeward changes the object"))
        }
        _ if moving && Kind::of(&id.kind).is_custom() => {
            Some(format!("{id} needs its CRD on the targets, and on a Karmada hub"))
        }
        _ if moving && live.pods.mount_volumes() => {
            Some(format!("{id} keeps data in a volume, which does not move with it"))
        }
        _ => None,
    }
}

fn manifest(mut object: Value) -> Value {
    // A workload that an earlier move stopped is promoted as it was.
    if let Some(stamp) = Stamp::of(&object) {
        stamp.give_back(&mut object);
    }
    let mut manifest = kinds::portable(object);
    manifest.unset("/metadata/namespace");
    manifest.unset("/metadata/generateName");
    kinds::remove_defaults(&mut manifest);
    manifest
}

fn plan(request: &Request, takes_traffic: bool) -> MigrationPlan {
    let target = |cluster: &Cluster| Target {
        cluster: cluster.clone(),
        mode: Default::default(),
        wave: 0,
        patches: Vec::new(),
        conflict_resolution: None,
        preserve_resources_on_deletion: None,
    };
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
            eviction: None,
            pause: Vec::new(),
        });
        spec.cutover = takes_traffic.then_some(Cutover { approval: Approval::Manual, delay: None });
        spec.propagate_deps = true;
    }
    let metadata = Metadata { name: request.name.clone(), labels: BTreeMap::new(), annotations: BTreeMap::new() };
    MigrationPlan { api_version: spec::API_VERSION.into(), kind: spec::KIND.into(), metadata, spec }
}
