//! A route that divides the shop's traffic between blue and green, and the fields of a plan that moves it.

use serde_json::{Value, json};

use super::{RED, Story, eventually, stand_ins::Controller};

pub const ROUTE: &str = "HTTPRoute.v1.gateway.networking.k8s.io/shop";

/// The field `traffic` for the [`ROUTE`] on `cluster`, with these `steps`.
pub fn shifting_on(cluster: &str, steps: &str) -> String {
    let target = "target: {apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, name: shop}";
    let weight = |side: &str| format!("{{for: {side}, cluster: {cluster}, backend: shop-{side}, {target}}}");
    format!("traffic: {{weights: [{}, {}], steps: [{steps}]}}", weight("blue"), weight("green"))
}

/// The same on red, which is neither side.
pub fn shifting(steps: &str) -> String {
    shifting_on(RED, steps)
}

impl Story {
    /// [`Story::shop`], with the [`ROUTE`] on red. Blue has all the traffic, by a weight that is left at its default.
    pub fn behind_a_route() -> Self {
        let story = Self::shop();
        let backends = "[{name: shop-blue, port: 80}, {name: shop-green, port: 80, weight: 0}]";
        let spec = format!("parentRefs: [{{name: public}}], rules: [{{backendRefs: {backends}}}]");
        story.create(RED, &story.tools_object(ROUTE, &spec));
        story
    }

    /// A controller that accepts each version of the [`ROUTE`] on red.
    pub fn gateway_controller(&self) -> Controller {
        self.controller("gateway", |client| {
            let generation = client.get(RED, ROUTE)["metadata"]["generation"].take();
            let accepted = json!({"type": "Accepted", "status": "True", "observedGeneration": generation});
            let status = json!({"parents": [{"parentRef": {"name": "public"}, "conditions": [accepted]}]});
            client.patch(RED, &format!("{ROUTE}/status"), json!({"status": status}));
        })
    }

    /// Blue's and green's, in the first rule of the [`ROUTE`] on `cluster`.
    pub fn weights_on(&self, cluster: &str) -> Value {
        let backends = self.get(cluster, ROUTE)["spec"]["rules"][0]["backendRefs"].take();
        json!([backends[0]["weight"], backends[1]["weight"]])
    }

    pub fn weights(&self) -> Value {
        self.weights_on(RED)
    }

    /// Whether they are as [`Self::behind_a_route`] made them, or give blue everything as a plan does.
    pub fn blue_has_the_traffic(&self) -> bool {
        [json!([null, 0]), json!([100, 0])].contains(&self.weights())
    }

    #[track_caller]
    pub fn await_share(&self, green: u8) {
        eventually(&format!("green has {green}%"), || self.weights() == json!([100 - green, green]));
    }
}
