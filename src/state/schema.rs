//! The JSON Schema of a plan and the CRDs of a hub, generated from the Rust types. `schemas/` holds copies.

use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

use super::migration::{self, Migration};
use crate::{object::Json, work};

/// On a CRD that Homeward installed. One with a lower revision is replaced, and any other is left as it is.
pub const REVISION_ANNOTATION: &str = "homeward.dev/revision";
/// Goes up with every change to either CRD.
const REVISION: &str = "2";

fn crd<T: JsonSchema>(api_version: &str, kind: &str, columns: &[(&str, &str)]) -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
        // These are for reading. The server would fill them in on every write.
        settings.transforms.push(Box::new(RecursiveTransform(|schema: &mut Schema| drop(schema.remove("default")))));
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    schema.unset("/title");
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let singular = kind.to_lowercase();
    let columns = columns.iter().map(|(name, path)| json!({"name": name, "type": "string", "jsonPath": path}));
    let age = json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{singular}s.{group}"), "annotations": {REVISION_ANNOTATION: REVISION}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "listKind": format!("{kind}List"), "plural": format!("{singular}s"), "singular": singular},
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns.chain([age]).collect::<Vec<_>>(),
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

pub fn migration_crd() -> Value {
    crd::<Migration>(
        migration::API_VERSION,
        migration::KIND,
        &[
            ("Phase", ".status.phase"),
            ("Stage", ".status.stage"),
            ("Source", ".status.columns.source"),
            ("Targets", ".status.columns.targets"),
            ("Done", ".status.columns.done"),
            ("Commit", ".status.columns.commit"),
            ("Message", ".status.message"),
        ],
    )
}

/// For a hub that is not Karmada.
pub fn work_crd() -> Value {
    let columns = [
        ("Kind", ".spec.workload.manifests[0].kind"),
        ("Applied", ".status.conditions[?(@.type==\"Applied\")].status"),
        ("Health", ".status.manifestStatuses[0].health"),
    ];
    let mut crd = crd::<work::Resource>(work::API_VERSION, work::KIND, &columns);
    crd.unset("/spec/versions/0/subresources");
    crd
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        plan::{
            spec::{ClusterDocument, MigrationPlan},
            yaml,
        },
        testing::assert_golden,
    };

    #[test]
    fn the_files_in_schemas_are_up_to_date() {
        let plan = SchemaSettings::draft07().into_generator().into_root_schema_for::<MigrationPlan>();
        assert_golden("schemas/migrationplan.schema.json", &(serde_json::to_string_pretty(&plan).unwrap() + "\n"));
        let cluster = SchemaSettings::draft07().into_generator().into_root_schema_for::<ClusterDocument>();
        assert_golden("schemas/cluster.schema.json", &(serde_json::to_string_pretty(&cluster).unwrap() + "\n"));
        // Kustomize reads no file outside its own folder.
        for (name, crd, deployed) in [("migration", migration_crd(), "hub"), ("work", work_crd(), "plain")] {
            for folder in ["schemas".to_owned(), format!("deploy/{deployed}")] {
                assert_golden(&format!("{folder}/{name}.crd.yaml"), &yaml::write(&crd).unwrap());
            }
        }
    }
}
