//! No Secret's value appears anywhere, and the largest Secret comes back whole.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::harness::*;

#[test]
fn no_value_shows_even_when_the_member_echoes_it() {
    let mut story = Story::new();
    story.bypass_the_proxy();
    let last_applied =
        r#"annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"stringData":{"key":"marker-old"}}'}"#;
    story.create(GREEN, &with(last_applied, &secret("login", "key: marker-old, same: marker-same")));
    let echo = "spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}]
  validations: [{expression: \"!('refused' in object.data)\", messageExpression: \"'no ' + string(object.data.refused)\"}]";
    let binding =
        object("v1", "ValidatingAdmissionPolicyBinding", "NS", "spec: {policyName: NS, validationActions: [Deny]}");
    story.create(GREEN, &join(&[&object("v1", "ValidatingAdmissionPolicy", "NS", echo), &binding]));
    eventually("the member echoes a value", || {
        let probe = &documents(&secret(&format!("probe-{}", fastrand::u32(..)), "refused: marker"))[0];
        story
            .clusters
            .try_create(GREEN, &story.ns, probe)
            .is_err_and(|(_, answer)| answer.contains("marker") || answer.contains("bWFya2Vy"))
    });

    story.declare(
        &format!("{TO_GREEN}, conflictResolution: Overwrite"),
        &secret("login", "key: marker-new, same: marker-same"),
    );
    let diff = story
        .run("diff")
        .exits(1)
        .says("-  key: (hidden, before)")
        .says("+  key: (hidden, after)")
        .says("   same: (hidden)");
    let mut outputs = vec![diff, story.run("render").exits(0), story.run("diff -o json"), story.sync().exits(0)];
    story.run("render --show-secrets").says(&BASE64_STANDARD.encode("marker-new"));

    story.repo.commit(&[(MANIFESTS, &secret("login", "refused: marker-refused"))]);
    outputs.extend([
        story.run("diff").exits(3),
        story.sync_stalls("cannot be written"),
        story.run("status -o json"),
        story.run("history shop"),
    ]);
    for broken in
        ["key: *marker-alias", "key: \"marker-open", "key: !!int marker-tag", "key: 'marker-a', key: 'marker-b'"]
    {
        story.repo.commit(&[(MANIFESTS, &secret("login", broken))]);
        outputs.push(story.run("validate").exits(2));
    }
    story.repo.remove(PLAN).commit(&[]);
    outputs.extend([story.run("diff").exits(1), story.sync().exits(0)]);
    for Ran { out, err, .. } in outputs {
        assert!(![&out, &err].iter().any(|text| text.contains("marker") || text.contains("bWFya2Vy")), "{err}{out}");
    }
    story.delete(GREEN, "ValidatingAdmissionPolicyBinding/NS");
}

#[test]
fn a_secret_of_one_mebibyte_is_taken_over_and_restored_whole() {
    let story = Story::new();
    let mut random = fastrand::Rng::with_seed(7);
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(1 << 20).collect();
    story.create(GREEN, "");
    story.clusters.create(
        GREEN,
        &story.ns,
        &json!({"kind": "Secret", "metadata": {"name": "big"}, "data": {"k": BASE64_STANDARD.encode(noise)}}),
    );
    let start = story.snapshot();
    story.declare(&format!("{TO_GREEN}, conflictResolution: Overwrite"), &secret("big", "k: small"));
    story.sync().exits(0);
    assert_eq!(story.get(GREEN, "Secret/big")["data"]["k"], "c21hbGw=");
    story.revert_to(&start);
}
