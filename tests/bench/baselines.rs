//! Memory, when the objects are as large as they can be and do not compress.

use serde_json::json;

use crate::{
    figures::Figures,
    harness::{GREEN, OVERWRITE, PLAN, Story, TO_GREEN, plan},
    syncs::sync,
};

const BYTES: usize = 900_000;

fn config_map(number: usize) -> serde_json::Value {
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(BYTES).collect();
    // `NS` would be replaced.
    let data = json!({"noise": noise.replace("NS", "ns")});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("large-{number}")}, "data": data})
}

/// One plan takes over 200 ConfigMaps with as many others, and is reverted by a new process.
pub fn baselines(apps: usize) {
    let count = apps * 4 / 5;
    let mut is_the_first_round = true;
    Figures::over_rounds(|figures| {
        let story = Story::apart();
        story.create(GREEN, "");
        for number in 0..count {
            story.clusters.create(GREEN, &story.ns, &config_map(number));
            story.repo.write(&format!("shop/manifests/large-{number}.json"), &config_map(number).to_string());
        }
        let last = format!("ConfigMap/large-{}", count - 1);
        let before = story.get(GREEN, &last)["data"].take();
        story.repo.commit(&[(PLAN, &plan("shop", &format!("{TO_GREEN}, {OVERWRITE}")))]);
        figures.run(&format!("a takeover of {count} × 900 KB"), &sync(&story), None);
        assert!(story.get(GREEN, &last)["data"] != before);
        if std::mem::take(&mut is_the_first_round) {
            story.repo.revert();
            figures.run("its revert, measured once", &sync(&story), None);
            assert!(story.get(GREEN, &last)["data"] == before);
        }
    });
}
