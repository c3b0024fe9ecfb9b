//! Reads a plan's document, and reports everything that is wrong with it.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use schemars::SchemaGenerator;
use serde::Deserialize;
use serde_json::Value;

use super::{
    API_VERSION, CLUSTER_NAME_RULE, KIND, MigrationPlan, Mode, Retire, Spec, VolumeData, is_cluster_name, is_plan_name,
    select, tools::NAMESPACE_RULE,
};
use crate::{
    git,
    object::{Json, is_dns_label},
    plan::{
        problem::Problem,
        procedure,
        rollout::Rollout,
        types::{Fault, Flaw, Type, without_nulls},
        yaml::Document,
    },
};

static TYPE: LazyLock<Arc<Type>> = LazyLock::new(|| Type::new(SchemaGenerator::subschema_for::<MigrationPlan>));

impl MigrationPlan {
    /// The plan is returned even with problems if enough of it can be read, so that its patches are checked too.
    /// Each of its targets is then one cluster. `clusters` are as [`select::resolve`] takes them.
    pub(in crate::plan) fn parse(
        document: &Document,
        clusters: Option<&[&Value]>,
    ) -> (Option<(Self, Rollout)>, Vec<Problem>) {
        let mut value = without_nulls(document.value.clone());
        let mut flaws = TYPE.check(&mut value);
        for flaw in flaws.iter_mut().filter(|flaw| flaw.pointer == "/metadata/namespace") {
            *flaw = Flaw::new(&flaw.pointer, "a plan is in no namespace; spec.namespace sets that of its objects");
        }
        let blanks = TYPE.mend(&mut value, "");
        let is_item = |pointer: &&String| document.value.pointer(git::parent(pointer)).is_some_and(Value::is_array);
        let empty = blanks.iter().filter(is_item).filter(|pointer| !document.value.has(pointer));
        flaws.extend(empty.map(|pointer| Flaw::new(pointer, "this is empty; fill it in, or remove it")));
        let plan = Self::deserialize(&value).map_err(|error| flaws.push(Flaw::new("", error))).ok().map(|mut plan| {
            let mut further = Vec::new();
            if plan.spec.targets.is_empty() {
                further.push(Flaw::new("/spec/targets", "list at least one cluster"));
            }
            select::resolve(&mut plan.spec, clusters, &mut further);
            // A misspelt field has its own error, and may be the one that is missing.
            let parents_of_misspelt =
                || flaws.iter().filter(|flaw| flaw.fault == Fault::Unknown).map(|flaw| git::parent(&flaw.pointer));
            further.retain(|flaw| !parents_of_misspelt().any(|target| flaw.pointer == format!("{target}/cluster")));
            plan.check(&mut further);
            super::check_tools::check(&plan.spec, &mut further);
            super::check_cutover::check(&plan.spec, &mut further);
            further.extend(procedure::flawed_durations(&plan.spec));
            check_volume_copy(&plan.spec, &mut further);
            let rollout = Rollout::new(&plan.spec, &mut further);
            further.retain(|flaw| !blanks.iter().any(|blank| git::is_under(&flaw.pointer, blank)));
            flaws.append(&mut further);
            (plan, rollout)
        });
        (plan, flaws.into_iter().map(|flaw| document.problem(&flaw.pointer, flaw.message)).collect())
    }

    /// The rules that the types cannot express.
    fn check(&self, flaws: &mut Vec<Flaw>) {
        let mut require = |holds: bool, pointer: &str, message: &str| {
            if !holds {
                flaws.push(Flaw::new(pointer, message));
            }
        };
        let spec = &self.spec;
        let name = &self.metadata.name;
        require(self.api_version == API_VERSION, "/apiVersion", &format!("unknown version; use {API_VERSION}"));
        require(self.kind == KIND, "/kind", &format!("unknown kind; did you mean {KIND}?"));
        require(
            !spec.resources.is_empty() || !spec.charts.is_empty(),
            "/spec/resources",
            "list at least one file or folder, or a chart under charts",
        );
        let namespace = spec.namespace.as_deref().is_none_or(is_dns_label);
        require(namespace, "/spec/namespace", NAMESPACE_RULE);
        let source = spec.source.iter().map(|source| ("/spec/source/cluster".to_owned(), &source.cluster));
        let targets =
            spec.targets.iter().map(|target| (format!("/spec/targets/{}/cluster", target.position), &target.cluster));
        let mut named = BTreeSet::new();
        for (pointer, cluster) in source.chain(targets) {
            require(is_cluster_name(cluster.as_str()), &pointer, CLUSTER_NAME_RULE);
            let once = named.insert(cluster);
            require(once, &pointer, "this cluster is named twice; a cluster is the source or one target");
        }
        require(
            !spec.propagate_deps || spec.source.is_some(),
            "/spec/propagateDeps",
            "there is no source to copy from; add spec.source, or remove this",
        );
        require(
            spec.suspension.as_ref().is_none_or(|s| !s.dispatching || s.dispatching_on_clusters.is_none()),
            "/spec/suspension",
            "set either dispatching or dispatchingOnClusters",
        );
        for (index, other) in spec.depends_on.iter().enumerate() {
            let pointer = format!("/spec/dependsOn/{index}");
            require(is_plan_name(other.as_str()), &pointer, "give the metadata.name of another plan");
            require(other != name, &pointer, "a plan that depends on itself is a cycle; remove this");
        }
    }
}

fn check_volume_copy(spec: &Spec, flaws: &mut Vec<Flaw>) {
    let Some(source) = &spec.source else { return };
    let mut require = |holds: bool, pointer: &str, message: &str| {
        flaws.extend((!holds).then(|| Flaw::new(pointer, message)));
    };
    if source.volume_data != Some(VolumeData::Copy) {
        let message = "this is for volumeData: Copy; set that, or remove this";
        return require(source.volume_copy.is_none(), "/spec/source/volumeCopy", message);
    }
    require(
        source.volume_copy.is_some(),
        "/spec/source/volumeData",
        "copying needs an image that has sh and rsync; add volumeCopy: {image: ...}",
    );
    let is_an_image = |image: &str| !image.is_empty() && !image.contains(char::is_whitespace);
    require(
        source.volume_copy.as_ref().is_none_or(|copy| is_an_image(&copy.image)),
        "/spec/source/volumeCopy/image",
        "name an image that has sh and rsync, such as registry.example/rsync:3",
    );
    require(
        source.retire != Retire::Keep,
        "/spec/source/retire",
        "a volume is copied from a source that stops; use ScaleToZero or Delete",
    );
    require(spec.targets.len() <= 1, "/spec/targets", "a volume is copied to one cluster; list only one target");
    require(
        spec.targets.first().is_none_or(|target| target.mode == Mode::Apply),
        "/spec/targets/0/mode",
        "another tool would start the target before its data has arrived; use Apply, or volumeData: Migrated",
    );
}
