//! Checks that hold a cutover, or call it off. A sandbox has no pods to answer, so these ask by URL, and `gateway` asks
//! through the service proxy.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::harness::*;

/// What the checks ask. A story changes its answer.
struct Answering {
    endpoint: Endpoint,
    answer: Arc<Mutex<(u16, String)>>,
}

impl Answering {
    fn allowed_in(story: &mut Story) -> Self {
        let answer = Arc::new(Mutex::new((200, String::new())));
        let current = answer.clone();
        let endpoint = Endpoint::serve(move |_| current.lock().unwrap().clone());
        story.variables.insert("HOMEWARD_ALLOW_CHECK_URL", endpoint.url.clone());
        Self { endpoint, answer }
    }

    fn with(&self, status: u16, body: &str) {
        *self.answer.lock().unwrap() = (status, body.into());
    }

    fn with_samples(&self, samples: &[&str]) {
        let result: Vec<_> = samples.iter().map(|sample| json!({"metric": {}, "value": [1, sample]})).collect();
        self.with(200, &json!({"status": "success", "data": {"resultType": "vector", "result": result}}).to_string());
    }

    fn check(&self, more: &str) -> String {
        format!("checks: [{{name: home, url: '{}/up', interval: 1s, failureLimit: 1, {more}}}]", self.endpoint.url)
    }
}

#[test]
fn a_failing_check_sends_the_traffic_back_and_is_not_made_again_until_a_retry() {
    let mut story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    let answering = Answering::allowed_in(&mut story);
    let cutover = format!("cutover: {{{}, {}}}", shifting("{weight: 10, pause: 6s}"), answering.check(""));
    story.repo.commit(&[(PLAN, &moving(&cutover))]);
    story.run("diff").exits(1).says("home");
    let daemon = story.daemon();
    story.await_share(10);
    story.run("retry shop").exits(2);

    answering.with(500, "");
    story.await_phase("Failed");
    eventually("blue has the traffic", || story.blue_has_the_traffic());
    story.run("status").says("the check home has failed 2 times in a row: HTTP 500").says("homeward retry shop");
    assert_eq!(daemon.metric("homeward_check_passing{plan=\"shop\",check=\"home\",cluster=\"\"}"), Some(0.0));
    assert!(daemon.get("/").1.contains("HTTP 500"));
    daemon.stop().exits(0);

    answering.with(200, "");
    let asked = answering.endpoint.requests().len();
    story.sync().exits(3);
    assert_eq!((answering.endpoint.requests().len(), story.replicas(BLUE)), (asked, json!(2)));
    story.run("retry shop").exits(0);
    story.sync().exits(0);
    assert_eq!((story.weights(), story.replicas(BLUE)), (json!([0, 100]), json!(0)));
}

#[test]
fn no_traffic_moves_on_no_data_or_nan_or_a_value_out_of_bounds() {
    let mut story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    let answering = Answering::allowed_in(&mut story);
    let check = answering.check("query: 'rate(errors{code=~\"5..\"}[1m])', max: 0.5");
    story.repo.commit(&[(PLAN, &moving(&format!("cutover: {{{}, {check}}}", shifting(""))))]);
    for (samples, value) in [(&[][..], "no data"), (&["NaN"], "NaN"), (&["0", "0.93"], "0.93, above the max of 0.5")] {
        answering.with_samples(samples);
        story.sync().exits(3).says(value);
        assert_eq!(story.run("status -o json").json()["plans"][0]["checks"][0]["value"], value);
        assert_eq!(story.weights(), json!([null, 0]));
        story.run("retry shop").exits(0);
    }
    answering.with_samples(&["0.5"]);
    story.sync().exits(0);
    assert!(answering.endpoint.requests()[0].path.starts_with("/up/api/v1/query?query=rate"));
}

#[test]
fn a_failing_check_rolls_back_if_the_plan_says_so() {
    let mut story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    let answering = Answering::allowed_in(&mut story);
    let start = story.snapshot();
    let cutover = format!("cutover: {{{}, {}}}", shifting("{weight: 50, pause: 1h}"), answering.check(""));
    story.repo.commit(&[(PLAN, &moving(&format!("{cutover}, onFailure: Rollback")))]);
    let sync = story.spawn("sync");
    story.await_share(50);
    answering.with(503, "");
    sync.wait().exits(3).says("HTTP 503");
    assert_eq!((&story.status("shop")["phase"], story.weights()), (&json!("RolledBack"), json!([null, 0])));
    story.assert_is(&start);
}

#[test]
fn a_url_is_asked_only_under_an_allowed_prefix() {
    let mut story = Story::shop();
    let answering = Answering::allowed_in(&mut story);
    story.variables.insert("HOMEWARD_ALLOW_CHECK_URL", format!("{}/elsewhere/", answering.endpoint.url));
    story.repo.commit(&[(PLAN, &moving(&format!("cutover: {{{}}}", answering.check(""))))]);
    story.sync().exits(3).says("--allow-check-url");
    assert_eq!((answering.endpoint.requests().len(), story.replicas(BLUE)), (0, json!(2)));
    story.run(&format!("sync --allow-check-url {}/up", answering.endpoint.url)).exits(0);
}

#[test]
fn a_check_of_a_service_that_does_not_exist_says_so() {
    let story = Story::shop();
    let check = "{name: home, service: {name: wbe, port: 80}, interval: 1s, failureLimit: 0}";
    story.repo.commit(&[(PLAN, &moving(&format!("cutover: {{checks: [{check}]}}")))]);
    story.sync().exits(3).says("the check home on green has failed: HTTP 404").says("\"wbe\" not found");
    assert_eq!(story.replicas(BLUE), 2);
}
