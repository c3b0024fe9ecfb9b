//! Moving traffic by weights, and moving it back. `gateway` does the same with real requests.

use serde_json::{Value, json};

use crate::harness::{stand_ins::annotation, *};

const WEIGHT: &str = "external-dns.alpha.kubernetes.io/aws-weight";
const BY_HAND_TO_GREEN: &str =
    "spec: {rules: [{backendRefs: [{name: shop-blue, port: 80, weight: 0}, {name: shop-green, port: 80, weight: 1}]}]}";

fn commit(story: &Story, cutover: &str) {
    story.repo.commit(&[(PLAN, &moving(&format!("cutover: {{{cutover}}}")))]);
}

fn route(story: &Story) -> Value {
    let route = story.get(RED, ROUTE);
    json!([route["spec"], route["metadata"]["annotations"], route["metadata"]["labels"]])
}

#[test]
fn each_step_waits_for_the_controller_and_a_revert_puts_the_route_back_exactly() {
    let story = Story::behind_a_route();
    let (start, as_found) = (story.snapshot(), route(&story));
    commit(&story, &shifting("{weight: 10}, {weight: 50, pause: 3s}"));
    story.run("diff").exits(1).says("Shift HTTPRoute").says("10%").says("50%");

    let daemon = story.daemon();
    story.await_share(10);
    story.await_message("to accept its weights");
    for_a_while("the next step waits", || story.weights() == json!([90, 10]));
    assert_eq!(story.status("shop")["stage"], "Shift");
    story.run("status").says("traffic: blue 90%, green 10% (steps [10] 50 100)");
    assert_eq!(daemon.metric("homeward_traffic_share{plan=\"shop\",cluster=\"green\"}"), Some(0.1));
    assert!(daemon.get("/").1.contains("blue 90%, green 10%"));

    let _gateway = story.gateway_controller();
    story.await_share(50);
    for_a_while("blue runs while it has a share", || story.replicas(BLUE) == 2);
    story.await_phase("Ready");
    assert_eq!((story.weights(), story.replicas(BLUE)), (json!([0, 100]), json!(0)));
    daemon.stop().exits(0);
    story.run("baselines shop").exits(0).says("/spec/rules/0/backendRefs/0/weight: null");
    story.assert_settles();

    story.revert_to(&start);
    assert_eq!(route(&story), as_found);
}

#[test]
fn a_revert_moves_no_traffic_to_a_source_that_does_not_come_up() {
    let story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    commit(&story, &shifting(""));
    story.sync().exits(0);
    let image =
        |image: &str| format!("spec: {{template: {{spec: {{containers: [{{name: app, image: '{image}'}}]}}}}}}");
    story.patch(BLUE, "Deployment/web", &image("app:broken"));

    story.repo.revert();
    let daemon = story.daemon();
    eventually("blue is woken", || story.replicas(BLUE) == 2);
    for_a_while("green keeps the traffic", || story.weights() == json!([0, 100]) && story.replicas(GREEN) == 2);
    story.patch(BLUE, "Deployment/web", &image("app:1"));
    eventually("it is all undone", || story.hub_is_empty());
    assert_eq!(story.weights(), json!([null, 0]));
    daemon.stop().exits(0);
}

#[test]
fn going_back_moves_the_traffic_at_once_and_asks_only_before_the_target_goes_down() {
    let story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    let start = story.snapshot();
    commit(&story, &format!("approval: Manual, {}", shifting("{weight: 10}")));
    story.sync_holds("Cutover");
    assert!(story.blue_has_the_traffic());
    story.approve_and_sync();

    story.repo.revert();
    story.sync_holds("Cutover");
    assert_eq!((story.weights(), story.replicas(GREEN)), (json!([null, 0]), json!(2)));
    story.approve_and_sync();
    story.assert_back_at(&start);
}

#[test]
fn nobody_is_asked_to_move_traffic_off_a_target_that_never_had_any() {
    let story = Story::behind_a_route();
    let start = story.snapshot();
    commit(&story, &format!("approval: Manual, delay: 1h, {}", shifting("")));
    story.sync_holds("Cutover");
    story.revert_to(&start);
    assert_eq!(story.weights(), json!([null, 0]));
}

#[test]
fn a_shift_goes_on_after_a_crash_and_a_revert_in_the_middle_keeps_other_edits_of_the_route() {
    let story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    let start = story.snapshot();
    commit(&story, &shifting("{weight: 10, pause: 3s}, {weight: 50, pause: 1h}"));
    let killed = story.spawn("sync");
    story.await_share(10);
    drop(killed);
    story.clusters.delete(HUB, "Lease", &story.state, "homeward");
    let sync = story.spawn("sync");
    story.await_share(50);
    sync.stop().exits(3);

    story.patch(RED, ROUTE, "spec: {hostnames: [shop.example]}");
    story.revert_to(&start);
    assert_eq!(story.weights(), json!([null, 0]));
    assert_eq!(story.get(RED, ROUTE)["spec"]["hostnames"], json!(["shop.example"]));
}

#[test]
fn a_revert_that_waits_for_its_approval_can_be_reverted() {
    let story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    story.create(BLUE, &service(""));
    story.repo.commit(&[(MANIFESTS, &service(""))]);
    commit(&story, &format!("approval: Manual, {}", shifting("{weight: 50, pause: 1h}")));
    story.sync_holds("Cutover");
    story.run("approve shop").exits(0);
    let daemon = story.daemon();
    story.await_share(50);
    story.repo.revert();
    story.await_message("to take green down");
    daemon.stop().exits(0);

    story.repo.revert();
    story.run("diff").exits(1).says("Send 50% of the traffic to green");
    story.sync_holds("Cutover");
    story.run("approve shop").exits(0);
    let _daemon = story.daemon();
    story.await_share(50);
}

#[test]
fn a_plan_does_not_go_on_shifting_weights_that_it_shares_with_one_that_is_reverted() {
    let story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    let cart = workload("Deployment", "cart", "app:1", "replicas: 1", "");
    story.create(BLUE, &cart);
    let cutover = format!("cutover: {{{}}}", shifting("{weight: 50, pause: 1h}"));
    story.repo.write("cart/manifests/cart.yaml", &cart);
    story.repo.commit(&[(PLAN, &moving(&cutover)), ("cart/plan.yaml", &plan("cart", &format!("{MOVE}, {cutover}")))]);
    let _daemon = story.daemon();
    story.await_share(50);

    story.repo.remove("cart/plan.yaml").commit(&[]);
    story.await_message("the plan cart, which shares its weights, is going back");
    eventually("the cart is undone", || story.status("cart").is_null());
    assert!(story.blue_has_the_traffic() && !story.has(GREEN, "Deployment/cart"));
    story.run("retry shop").exits(0);
    story.await_share(50);
}

#[test]
fn a_manual_cutover_holds_only_its_own_plan_when_two_that_share_a_namespace_are_reverted() {
    let story = Story::new();
    story.create(BLUE, &shop());
    story.await_pods(BLUE, "web", 2);
    let start = story.snapshot();
    story.repo.write("cart/manifests/cart.yaml", &workload("Deployment", "cart", "app:1", "replicas: 1", ""));
    story.repo.write("cart/plan.yaml", &plan("cart", TO_GREEN));
    story.declare(&format!("{MOVE}, cutover: {{approval: Manual}}"), &shop());
    story.sync_holds("Cutover");

    story.repo.remove("cart/plan.yaml").remove(PLAN).commit(&[]);
    story.sync_holds("Cutover");
    assert!(story.has(GREEN, "Deployment/web") && !story.has(GREEN, "Deployment/cart"));
    story.run("status cart").says("Reverting").says("waits for the plan shop, which has it too and is held");
    story.approve_and_sync();
    story.assert_back_at(&start);
}

#[test]
fn a_plan_that_drops_its_weights_halfway_does_not_retire_the_source_unasked() {
    let story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    commit(&story, &shifting("{weight: 50, pause: 1h}"));
    let sync = story.spawn("sync");
    story.await_share(50);
    sync.stop().exits(3);
    for delay in ["0s", "1s"] {
        commit(&story, &format!("delay: {delay}"));
        story.sync_holds("Cutover");
        assert_eq!((story.weights(), story.replicas(BLUE)), (json!([null, 0]), json!(2)));
    }
    story.patch(RED, ROUTE, BY_HAND_TO_GREEN);
    story.approve_and_sync();
    assert_eq!((story.weights(), story.replicas(BLUE)), (json!([0, 1]), json!(0)));
}

#[test]
fn weights_are_found_in_every_rule_of_a_grpc_route_and_of_a_virtual_service() {
    const GRPC: &str = "GRPCRoute.v1.gateway.networking.k8s.io/shop";
    const ISTIO: &str = "VirtualService.v1.networking.istio.io/shop";
    let story = Story::shop();
    let rules = "rules: [{backendRefs: [{name: old, weight: 3}, {name: new, weight: 0}]}, {backendRefs: [{name: docs}]}, \
                 {name: b, backendRefs: [{name: new, weight: 0}, {name: old}]}]";
    let http = "http: [{route: [{destination: {host: old.shop.svc}, weight: 100}, {destination: {host: new}}]}]";
    story.create(RED, &join(&[&story.tools_object(GRPC, rules), &story.tools_object(ISTIO, http)]));
    let specs = || [GRPC, ISTIO].map(|route| story.get(RED, route)["spec"].take());
    let (start, as_found) = (story.snapshot(), specs());
    let weights = ["gateway.networking.k8s.io/v1, kind: GRPCRoute", "networking.istio.io/v1, kind: VirtualService"]
        .map(|kind| format!("cluster: red, target: {{apiVersion: {kind}, name: shop}}"))
        .map(|route| format!("{{for: blue, backend: old, {route}}}, {{for: green, backend: new, {route}}}"));
    commit(&story, &format!("traffic: {{weights: [{}]}}", weights.join(", ")));
    story.sync().exits(0);

    let [grpc, istio] = specs();
    let of = |backends: &Value| json!([backends[0]["weight"], backends[1]["weight"]]);
    let in_rule = |rule: usize| of(&grpc["rules"][rule]["backendRefs"]);
    assert_eq!([0, 1, 2].map(in_rule), [json!([0, 100]), json!([null, null]), json!([100, 0])]);
    assert_eq!(of(&istio["http"][0]["route"]), json!([0, 100]));
    story.revert_to(&start);
    assert_eq!(specs(), as_found);
}

#[test]
fn a_dns_weight_on_the_plans_own_object_starts_at_zero_and_comes_back_with_a_deleted_source() {
    let story = Story::shop();
    let record = with(&format!("annotations: {{{WEIGHT}: '7'}}"), &service(""));
    story.create(BLUE, &record);
    story.repo.commit(&[(MANIFESTS, &record)]);
    let start = story.contents();
    let field = format!(
        "target: {{apiVersion: v1, kind: Service, name: web}}, path: /metadata/annotations/{}",
        WEIGHT.replace('/', "~1")
    );
    let weights = format!("weights: [{{for: blue, {field}}}, {{for: green, {field}}}]");
    let cutover = format!("cutover: {{approval: Manual, traffic: {{{weights}, steps: [{{weight: 25, pause: 3s}}]}}}}");
    story.repo.commit(&[(PLAN, &plan("shop", &format!("{MOVE_AND_DELETE}, {cutover}")))]);
    let weights = || [BLUE, GREEN].map(|cluster| annotation(&story.get(cluster, "Service/web"), WEIGHT).clone());

    story.sync_holds("Cutover");
    assert_eq!(weights(), ["7", "0"]);
    story.run("approve shop").exits(0);
    let sync = story.spawn("sync");
    eventually("green has a quarter", || weights() == ["75", "25"]);
    sync.wait().exits(0);
    assert_eq!(weights(), [json!(null), json!("100")]);

    story.repo.revert();
    story.sync_holds("Cutover");
    assert_eq!(weights(), ["7", "0"]);
    story.approve_and_sync();
    story.assert_restored(&start);
}

#[test]
fn a_route_that_cannot_carry_the_move_blocks_it_before_any_write() {
    let story = Story::behind_a_route();
    let start = story.snapshot();
    let misspelt = [("shop-green", "shop-grene", "no backend of a target"), ("name: shop}", "name: shpo}", "shpo")];
    for (right, wrong, said) in misspelt {
        commit(&story, &shifting("").replace(right, wrong));
        story.sync().exits(3).says("traffic cannot be moved in HTTPRoute").says(said);
        story.assert_is(&start);
    }
}

#[test]
fn while_the_routes_cluster_is_down_the_target_starts_and_only_the_traffic_waits() {
    let mut story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    let (red, as_found) = (story.relay(RED), route(&story));
    red.cut();
    commit(&story, &shifting(""));
    let _daemon = story.daemon();
    story.await_pods(GREEN, "web", 2);
    story.await_message("cannot be read");
    for_a_while("blue serves", || story.replicas(BLUE) == 2 && route(&story) == as_found);

    red.mend();
    story.await_phase("Ready");
    assert_eq!((story.weights(), story.replicas(BLUE)), (json!([0, 100]), json!(0)));
}

#[test]
fn a_weight_that_is_changed_by_hand_is_set_again_and_finalizing_leaves_it() {
    let story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    let cutover = format!("cutover: {{{}}}", shifting(""));
    story.repo.commit(&[(PLAN, &moving(&cutover))]);
    story.sync().exits(0);
    let to_blue = "[{name: shop-blue, port: 80, weight: 1}, {name: shop-green, port: 80, weight: 0}]";
    story.patch(RED, ROUTE, &format!("spec: {{rules: [{{backendRefs: {to_blue}}}]}}"));
    story.sync().exits(0);
    assert_eq!(story.weights(), json!([0, 100]));

    story.repo.commit(&[(PLAN, &moving(&format!("{cutover}, finalized: true")))]);
    story.sync().exits(0);
    story.repo.remove("shop").commit(&[]);
    story.sync().exits(0);
    assert_eq!((story.weights(), story.hub_is_empty()), (json!([0, 100]), true));
    story.assert_unmarked(RED, ROUTE);
}

#[test]
fn a_container_that_restarts_during_the_delay_starts_it_again() {
    let story = Story::shop();
    commit(&story, "delay: 1h");
    let daemon = story.daemon();
    eventually("the delay has begun", || story.status("shop")["stage"] == "Shift");
    let first = story.message();
    for_a_while("its end stays", || story.message() == first);
    story.restart_a_container(GREEN);
    eventually("it ends later", || story.status("shop")["stage"] == "Shift" && story.message() > first);
    assert_eq!(story.replicas(BLUE), 2);
    daemon.stop().exits(0);
}

#[test]
fn a_container_that_restarts_during_a_step_sends_the_traffic_back() {
    let story = Story::behind_a_route();
    let _gateway = story.gateway_controller();
    commit(&story, &shifting("{weight: 10, pause: 1h}"));
    let sync = story.spawn("sync");
    story.await_share(10);
    story.restart_a_container(GREEN);
    sync.wait().exits(3).says("a container has restarted in the pod web-");
    assert!(story.blue_has_the_traffic());
    assert_eq!((&story.status("shop")["phase"], story.replicas(BLUE)), (&json!("Failed"), json!(2)));
}
