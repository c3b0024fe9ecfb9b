//! An admission webhook on loopback. It sees one story's ConfigMaps, Deployments and Services on a cluster, or its
//! ledger.

use std::{
    io::{Read, Write},
    sync::Arc,
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{HUB, Request, Story, eventually, listen, tls};

/// The webhook refuses a ConfigMap of this name, which shows that the API server has begun to call it.
const PROBE: &str = "probe";
const PROBE_REFUSAL: &str = "the webhook is being called";

/// What a webhook sees. It must see ConfigMaps, for the probe.
struct Scope<'a> {
    cluster: &'a str,
    namespace: &'a str,
    resources: &'a [&'a str],
}

impl Story {
    /// From now on, `cluster` changes each object by the JSON 6902 operations that `change` returns for it.
    pub fn mutate(&self, cluster: &str, change: impl Fn(&Value) -> Vec<Value> + Send + Sync + 'static) {
        self.register(self.its_objects_on(cluster), "MutatingWebhookConfiguration", move |object| {
            let patch = BASE64_STANDARD.encode(Value::Array(change(object)).to_string());
            json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
        });
    }

    /// From now on, `cluster` refuses each object for which `objection` returns a status code and a message.
    pub fn validate(&self, cluster: &str, objection: impl Fn(&Value) -> Option<(u16, String)> + Send + Sync + 'static) {
        self.register(self.its_objects_on(cluster), "ValidatingWebhookConfiguration", move |object| {
            match objection(object) {
                Some((code, message)) => refusal(code, &message),
                None => json!({"allowed": true}),
            }
        });
    }

    /// From now on, the hub stores a page of the ledger only once `wait` has returned.
    pub fn hold_up_the_ledger(&self, wait: impl Fn() + Send + Sync + 'static) {
        let scope = Scope { cluster: HUB, namespace: &self.state, resources: &["configmaps", "secrets"] };
        self.register(scope, "ValidatingWebhookConfiguration", move |object| {
            if object["kind"] == "Secret" {
                wait();
            }
            json!({"allowed": true})
        });
    }

    fn its_objects_on<'a>(&'a self, cluster: &'a str) -> Scope<'a> {
        Scope { cluster, namespace: &self.ns, resources: &["configmaps", "deployments", "services"] }
    }

    fn register(&self, scope: Scope<'_>, kind: &str, respond: impl Fn(&Value) -> Value + Send + Sync + 'static) {
        let Scope { cluster, namespace, resources } = scope;
        let (url, authority) = serve(respond);
        let rule = json!({
            "apiGroups": ["", "apps"],
            "apiVersions": ["v1"],
            "resources": resources,
            "operations": ["CREATE", "UPDATE"],
            "scope": "Namespaced",
        });
        let webhook = json!({
            "name": format!("admission.{}.example", self.ns),
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(authority)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [rule],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        self.install_object(cluster, &json!({"kind": kind, "metadata": {"name": self.ns}, "webhooks": [webhook]}));

        let probe = json!({"kind": "ConfigMap", "metadata": {"name": PROBE}});
        eventually(PROBE_REFUSAL, || {
            self.clusters
                .dry_create(cluster, namespace, &probe)
                .is_err_and(|(_, answer)| answer.contains(PROBE_REFUSAL))
        });
    }
}

fn refusal(code: u16, message: &str) -> Value {
    json!({"allowed": false, "status": {"code": code, "message": message}})
}

/// Returns the server's URL, and the PEM of its authority.
fn serve(respond: impl Fn(&Value) -> Value + Send + Sync + 'static) -> (String, String) {
    let ((config, authority), (listener, port), respond) = (tls::for_loopback(), listen(), Arc::new(respond));
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
            let respond = respond.clone();
            thread::spawn(move || answer(&mut stream, respond.as_ref()));
        }
    });
    (format!("https://127.0.0.1:{port}/"), authority)
}

/// Answers one AdmissionReview.
fn answer(stream: &mut (impl Read + Write), respond: &impl Fn(&Value) -> Value) -> Option<()> {
    let review = Request::read(stream)?.json();
    let object = &review["request"]["object"];
    let mut response = if object["metadata"]["name"] == PROBE { refusal(403, PROBE_REFUSAL) } else { respond(object) };
    response["uid"] = review["request"]["uid"].clone();
    let body =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string();
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
    write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).and_then(|()| stream.flush()).ok()
}
