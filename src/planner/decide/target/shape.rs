//! What a target's Work is to say.

use crate::{
    dispatcher,
    object::Json,
    plan::{Exit, Manifest},
    planner::{
        decide::{autoscale, cronjob, weights},
        karmada,
        objects::{ObjectState, Objects},
        reason::Wait,
    },
    state::{Baseline, ObjectRecord},
    work::Shape,
};

const REPLICAS: &str = "/spec/replicas";

pub fn wanted(
    object: &ObjectState<'_>,
    objects: &Objects<'_>,
    manifest: &Manifest,
    record: &ObjectRecord,
) -> Result<Shape, Wait> {
    let mut shape = Shape {
        plan: object.plan().clone(),
        declared: manifest.digest,
        // Whatever the plan's policy, a dispatcher may overwrite only what has been stored.
        overwrite: record.baseline.is_whole(),
        preserve: record.baseline != Baseline::Absent || object.exit() != Exit::Revert || object.has_data_to_keep(),
        // A finished Job must not be created again if it is deleted.
        suspended: object.suspended || record.finished.is_some(),
        retain_replicas: false,
        replicas: None,
        parked: object.is_cron_job() && cronjob::must_be_parked(object, objects),
        weights: weights::for_its_work(object).into(),
        members_fields: object.claim().ignored_fields.clone(),
        hidden_fields: object.claim().hidden_fields.clone(),
    };
    if autoscale::is_autoscaled(object)? {
        shape = with_an_autoscaler(shape, object, objects, manifest, record);
    } else if shape.members_fields.iter().any(|field| field == REPLICAS) {
        shape.retain_replicas = true;
    }
    if object.world.settings.karmada {
        shape = for_karmada(shape, object, objects, manifest);
    }
    Ok(shape)
}

/// Karmada replaces the whole object whenever anything in it changes. So what is the member's has to be written into
/// the Work. If that can change at any time, the Work also rests, suspended, for as long as the object is as declared.
fn for_karmada(mut shape: Shape, object: &ObjectState<'_>, objects: &Objects<'_>, manifest: &Manifest) -> Shape {
    shape.members_fields.retain(|field| field != REPLICAS);
    if shape.retain_replicas && !karmada::retains_replicas(object.key) {
        shape.members_fields.push(REPLICAS.into());
    }
    let may_change = !shape.members_fields.is_empty();
    shape.members_fields.extend(admitted_field(object, manifest).map(Into::into));
    let is_as_declared = || {
        let Some(((_, own), live)) = object.work().zip(object.live()) else { return false };
        let has_the_content = own.shape.as_ref().is_some_and(|old| old.has_the_content_of(&shape));
        has_the_content && live.applied == own.digest && dispatcher::is_intact(own, live)
    };
    let rests = objects.is_left_to_the_target(object) || (may_change && is_as_declared());
    Shape { suspended: shape.suspended || rests, ..shape }
}

/// The field that admission has filled in on creation, such as an Ingress's default class.
fn admitted_field(object: &ObjectState<'_>, manifest: &Manifest) -> Option<&'static str> {
    let field = object.kind.admitted?;
    let live = object.live()?;
    let content = live.object.unpack();
    if !content.has(field) || manifest.object.unpack().has(field) {
        return None;
    }
    // One that an earlier manifest declared is ours, and goes.
    let is_ours = live.managers.our_fields().paths().any(|path| path.pointer_in(&content).as_deref() == Some(field));
    let is_known = object.shape().is_some_and(|old| old.members_fields.iter().any(|known| known == field));
    (is_known || !is_ours).then_some(field)
}

fn with_an_autoscaler(
    mut shape: Shape,
    object: &ObjectState<'_>,
    objects: &Objects<'_>,
    manifest: &Manifest,
    record: &ObjectRecord,
) -> Shape {
    // A custom kind may keep its count in another field.
    if let Some(scale) = object.scale().filter(|scale| scale.wanted != REPLICAS) {
        shape.members_fields.push(scale.wanted.clone());
        return shape;
    }

    // An autoscaled workload starts at the count that it takes over from. That is chosen once, for its first Work.
    let running = object.live().and_then(|live| live.pods.replicas);
    let replicas = match object.shape() {
        Some(old) => old.replicas,
        None => autoscale::outgoing_replicas(object, objects).max(running).filter(|count| *count > 0),
    };
    // An autoscaler leaves a workload at zero alone. So the count is set once, and only then left to the autoscaler.
    let runs_enough = running.is_none_or(|running| running >= replicas.or(manifest.replicas).unwrap_or(1));
    let retain_replicas = record.is_reached() || runs_enough || object.shape().is_some_and(|old| old.retain_replicas);
    Shape { replicas, retain_replicas, ..shape }
}
