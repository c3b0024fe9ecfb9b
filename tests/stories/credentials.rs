//! Reaching clusters as managed clouds have it: plugins, credentials that rotate, and servers that push back.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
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
    let serve = move |(number, mut stream): (usize, TcpStream)| {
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

/// A SOCKS5 proxy with no password, which leads only to this machine. It counts its tunnels.
fn socks(tunnels: Arc<AtomicUsize>) -> String {
    let (listener, port) = listen();
    let tunnel = move |mut client: TcpStream| -> std::io::Result<()> {
        let read = |client: &mut TcpStream, bytes: usize| {
            let mut message = vec![0; bytes];
            client.read_exact(&mut message).map(|()| message)
        };
        let methods = read(&mut client, 2)?[1];
        read(&mut client, methods.into())?;
        client.write_all(&[5, 0])?;
        let request = read(&mut client, 10)?;
        assert_eq!(request[..8], [5, 1, 0, 1, 127, 0, 0, 1]);
        let server = TcpStream::connect(("127.0.0.1", u16::from_be_bytes([request[8], request[9]])))?;
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        tunnels.fetch_add(1, Relaxed);
        pipe(&client, &server);
        pipe(&server, &client);
        Ok(())
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|client| drop(tunnel(client))));
    format!("socks5://127.0.0.1:{port}")
}

#[test]
fn a_member_is_reached_through_the_socks5_proxy_in_its_kubeconfig() {
    let story = Story::new();
    let tunnels = Arc::<AtomicUsize>::default();
    let file = members(&story, &json!({"token": good_token(&story)}), None);
    let mut config: Value = serde_json::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["proxy-url"] = json!(socks(tunnels.clone()));
    story.file("members", &config.to_string());
    story.declare(TO_GREEN, &settings("dark"));
    story.run(&format!("sync --members {file}")).exits(0);
    assert!(story.theme(GREEN) == "dark" && tunnels.load(Relaxed) > 0);
}

/// Runs a daemon whose green is `member`, until the plan's message satisfies `until`. Returns its log.
fn ask_a_stand_in(story: &Story, user: &Value, member: &Endpoint, until: impl Fn(&str) -> bool) -> String {
    story.declare(TO_GREEN, &settings("dark"));
    let daemon = story.spawn(&format!("run --members {}", members(story, user, Some(&member.url))));
    eventually("it has got that far", || until(&story.message()));
    daemon.stop().err
}

#[test]
fn an_oidc_token_that_has_expired_is_refreshed_or_the_error_says_what_to_do() {
    let token =
        |expires: i64| format!("e30.{}.marker", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string()));
    let fresh = token(4_000_000_000);
    let answer = json!({"id_token": fresh}).to_string();
    let (provider, authority) = Endpoint::serve_tls(move |request| match &*request.path {
        "/token" if String::from_utf8_lossy(&request.body).contains("refresh_token=marker-good") => {
            (200, answer.clone())
        }
        "/token" => (400, "marker".into()),
        _ => (200, json!({"token_endpoint": format!("https://{}/token", request.headers["host"])}).to_string()),
    });
    let mut story = Story::new();
    story.variables.extend([("SSL_CERT_FILE", story.file("provider.pem", &authority)), ("NO_PROXY", "*".into())]);
    let user = |refresh_token: &str| {
        let config = json!({
            "id-token": token(1), "refresh-token": refresh_token, "idp-issuer-url": provider.url, "client-id": "a", "client-secret": "marker",
        });
        json!({"auth-provider": {"name": "oidc", "config": config}})
    };
    let member = Endpoint::serve(|_| (500, "a stand-in".into()));
    let log = ask_a_stand_in(&story, &user("marker-revoked"), &member, |message| message.contains("log in again"));
    assert!(member.requests().is_empty() && !log.contains("marker"));
    ask_a_stand_in(&story, &user("marker-good"), &member, |_| !member.requests().is_empty());
    assert_eq!(member.requests()[0].headers["authorization"], format!("Bearer {fresh}"));
}

#[test]
fn a_member_is_left_alone_for_as_long_as_its_retry_after_header_says() {
    let mut story = Story::new();
    story.variables.insert("NO_PROXY", "*".into());
    let asked = Arc::<Mutex<Vec<Instant>>>::default();
    let times = asked.clone();
    let member = Endpoint::serve_with("Retry-After: 3\r\n", move |_| {
        times.lock().unwrap().push(Instant::now());
        (429, "Too many requests, please try again later.".into())
    });
    ask_a_stand_in(&story, &json!({}), &member, |_| asked.lock().unwrap().len() > 2);
    // It asks one thing at a time, since it does not even know which cluster this is.
    let asked = asked.lock().unwrap();
    assert!(asked.windows(2).all(|two| two[1] - two[0] >= Duration::from_secs(3)), "{asked:?}");
}
