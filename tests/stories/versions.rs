//! A baseline loses nothing, whatever API versions are served then or later.

use serde_json::json;

use crate::harness::*;

const SIZE: &str = "{type: object, properties: {size: {type: integer}}}";
const SIZE_AND_COLOUR: &str = "{type: object, properties: {size: {type: integer}, colour: {type: string}}}";

/// Widgets are stored in v1, which has a field that v1beta1 lacks.
fn two_versions() -> String {
    custom_kind("Widget", &[("v1", SIZE_AND_COLOUR), ("v1beta1", SIZE)])
}

fn in_v1beta1(name: &str) -> String {
    object("NS.example/v1beta1", "Widget", name, "spec: {size: 1}")
}

#[test]
fn a_field_that_the_plans_version_lacks_comes_back_on_both_sides() {
    let story = Story::new();
    story.define(&two_versions());
    story.create(BLUE, &widget("size: 1, colour: azure"));
    story.create(GREEN, &widget("size: 5, colour: olive"));
    story.declare(&format!("{MOVE_AND_DELETE}, {OVERWRITE}"), &in_v1beta1("w"));
    story.sync().exits(0);
    assert!(!story.has(BLUE, WIDGET) && story.get(GREEN, WIDGET)["spec"]["size"] == 1);

    story.repo.revert();
    story.sync().exits(0);
    assert_eq!(story.get(BLUE, WIDGET)["spec"], json!({"size": 1, "colour": "azure"}));
    assert_eq!(story.get(GREEN, WIDGET)["spec"], json!({"size": 5, "colour": "olive"}));
}

#[test]
fn a_baseline_whose_version_is_no_longer_served_is_printed_and_restored_in_one_that_is() {
    let story = Story::new();
    story.define(&custom_kind("Widget", &[("v1beta1", SIZE)]));
    story.create(BLUE, &in_v1beta1("w"));
    story.create(GREEN, "");
    story.declare(MOVE_AND_DELETE, &in_v1beta1("w"));
    story.sync().exits(0);

    // Blue's operator is upgraded.
    let mut upgraded = story.parse(&two_versions());
    upgraded["spec"]["versions"][1]["served"] = json!(false);
    story.clusters.patch(BLUE, "CustomResourceDefinition", "", text(&upgraded["metadata"]["name"]), &upgraded);
    let serves = |version: &str| story.clusters.serves(BLUE, &format!("{}.example/{version}", story.ns), "Widget");
    eventually("blue serves only v1", || serves("v1") && !serves("v1beta1"));

    let printed = documents(&story.run("baselines shop -C blue").exits(0).out);
    assert!(printed.iter().any(|object| object["kind"] == "Widget" && object["spec"]["size"] == 1), "{printed:?}");

    story.repo.revert();
    story.sync().exits(0);
    assert_eq!(story.get(BLUE, WIDGET)["spec"], json!({"size": 1}));
    assert!(!story.has(GREEN, "Widget.v1beta1.NS.example/w") && story.hub_is_empty());
}

#[test]
fn two_objects_of_one_kind_in_two_versions_settle() {
    let story = Story::new();
    story.define(&two_versions());
    story.create(GREEN, "");
    story.declare(TO_GREEN, &join(&[&widget("size: 2, colour: olive"), &in_v1beta1("old")]));
    story.assert_settles();
    assert_eq!(story.get(GREEN, WIDGET)["spec"]["colour"], "olive");
    story.run("diff").exits(0);
}
