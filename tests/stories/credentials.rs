//! Reaching clusters as managed clouds have it: plugins, credentials that rotate, and servers that push back.

use std::{
    fs,
    io::Write,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures::{AsyncBufReadExt, StreamExt};
use serde_json::{Value, json};

use crate::harness::*;

/// A kubeconfig whose only context is green's, with this user and these changes to its cluster.
fn members(story: &Story, user: &Value, server: Option<&str>) -> String {
    let config = story.kubeconfig();
    let named = |list: &str, name: &Value| {
        config[list].as_array().unwrap().iter().find(|item| item["name"] == *name).unwrap().clone()
    };
    let mut cluster = named("clusters", &named("contexts", &json!(GREEN))["context"]["cluster"]);
    server.into_iter().for_each(|server| cluster["cluster"] = json!({"server": server}));
    let context = json!({"name": GREEN, "context": {"cluster": cluster["name"], "user": "member"}});
    story.file(
        "members",
        &json!({"clusters": [cluster], "contexts": [context], "users": [{"name": "member", "user": user}]}).to_string(),
    )
}

fn good_token(story: &Story) -> String {
    text(&story.kubeconfig()["users"][0]["user"]["token"]).into()
}

#[test]
fn a_credential_plugin_is_run_again_when_its_token_is_refused_and_its_output_is_never_shown() {
    let story = Story::new();
    let answer = story.file("answer", "marker: not a credential");
    let plugin = story.file("plugin", &format!("#!/bin/sh\ncat {answer}\n"));
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o700)).unwrap();
    let version = "client.authentication.k8s.io/v1";
    let members =
        members(&story, &json!({"exec": {"apiVersion": version, "command": plugin, "interactiveMode": "Never"}}), None);
    story.declare(TO_GREEN, &settings("dark"));
    let daemon = story.spawn(&format!("run --members {members}"));
    story.await_message("credential plugin gave no credential");

    let give = |token: &str| {
        story.file(
            "answer",
            &json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}).to_string(),
        )
    };
    give("marker-expired");
    story.await_message("401 Unauthorized");
    give(&good_token(&story));
    story.await_phase("Ready");
    assert!(!daemon.log().contains("marker"));
}

#[test]
fn a_rotated_token_file_and_a_changed_members_file_are_picked_up() {
    let story = Story::new();
    let user = json!({"tokenFile": story.file("token", "expired")});
    let closed = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    story.declare(TO_GREEN, &settings("dark"));
    let daemon = story.spawn(&format!("run --members {}", members(&story, &user, Some(&closed))));
    story.await_message("refused");
    members(&story, &user, None);
    story.await_message("401 Unauthorized");
    story.file("token", &good_token(&story));
    story.await_phase("Ready");

    story.file("members", "half: [written");
    daemon.await_log("the last good one stays in use");
    story.patch(GREEN, "ConfigMap/settings", "data: {theme: neon}");
    eventually("drift is still repaired", || story.theme(GREEN) == "dark");
    members(&story, &user, Some(&closed));
    story.await_message("cannot be read");
}

/// Passes requests on to green, but refuses every third as too many, and says of each watch that it has expired
/// as soon as it has an event to send.
fn grudging(clusters: &'static Clusters, refused: Arc<AtomicUsize>, expired: Arc<AtomicUsize>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serve = move |(number, mut stream): (usize, std::net::TcpStream)| {
        let Some(request) = Request::read(&mut stream) else { return };
        let mut answer = move |code: u16, body: Value| {
            drop(write!(stream, "HTTP/1.1 {code} Answer\r\nConnection: close\r\n\r\n{body}\n"))
        };
        let status = |code: u16, message: &str| json!({"kind": "Status", "status": "Failure", "code": code, "message": message, "details": {"retryAfterSeconds": 1}});
        if number % 3 == 2 {
            refused.fetch_add(1, Relaxed);
            answer(429, status(429, "too many requests"));
        } else if request.path.contains("watch=true") {
            let expired = expired.clone();
            clusters.spawn(GREEN, async move |client| {
                let watch =
                    client.request_stream(http::Request::get(request.path).body(Vec::new()).unwrap()).await.unwrap();
                std::pin::pin!(watch.lines()).next().await;
                expired.fetch_add(1, Relaxed);
                answer(200, json!({"type": "ERROR", "object": status(410, "too old resource version")}));
            });
        } else {
            let body = (!request.body.is_empty()).then(|| request.json());
            match clusters.call(GREEN, request.method.parse().unwrap(), &request.path, body.as_ref()) {
                Ok(object) => answer(200, object),
                Err((code, message)) => answer(code, status(code, &message)),
            }
        }
    };
    std::thread::spawn(move || listener.incoming().flatten().enumerate().for_each(serve));
    url
}

#[test]
fn a_member_that_answers_429_and_expires_its_watches_is_never_taken_for_unreachable() {
    let story = Story::new();
    let [refused, expired] = [(); 2].map(|()| Arc::<AtomicUsize>::default());
    story.create(GREEN, "");
    let members = members(&story, &json!({}), Some(&grudging(story.clusters, refused.clone(), expired.clone())));
    // A watch that is refused leads to a new list, and so may never get to expire.
    let mut round = 0;
    eventually("both have happened several times", || {
        round += 1;
        story.declare(TO_GREEN, &join(&[&settings(&format!("v{round}")), &web("app:1", 2)]));
        let log = Ran::of(story.command(&format!("sync --members {members}")).env("NO_PROXY", "*")).exits(0).err;
        assert!(!log.contains("cannot be"), "{log}");
        refused.load(Relaxed) > 2 && expired.load(Relaxed) > 1
    });
}
