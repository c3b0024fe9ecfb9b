//! Watching the daemon, and running several.

use std::{fs, io::Write, net::TcpStream};

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn a_move_shows_in_probes_metrics_logs_events_columns_a_watch_and_a_webhook() {
    let mut story = Story::shop();
    let green = story.relay(GREEN);
    let mut refusals = 1..2;
    let slack = Endpoint::serve(move |_| (if refusals.next().is_some() { 503 } else { 200 }, "ok".into()));
    let daemon = story.spawn(&format!("run --interval 200ms --log-format json --notify-url {}/marker", slack.url));
    eventually("it is ready", || daemon.get("/readyz").0 == 200);
    assert_eq!(
        [daemon.get("/healthz").0, daemon.get("/nothing").0, call(&daemon.address(), "POST /webhook", "", b"").0],
        [200, 404, 404]
    );
    let watch = story.spawn("status --watch");
    watch.await_log("No plans.");

    let commit = story.repo.commit(&[(PLAN, &moving("cutover: {approval: Manual}"))]).to_string();
    story.await_phase("Held");
    eventually("it is counted", || daemon.metric("homeward_plans{phase=\"Held\"}") == Some(1.0));
    story.run("approve shop").exits(0);
    story.await_phase("Ready");
    watch.await_log("shop  Ready  blue retired, green healthy");
    assert_eq!(
        story.status("shop")["columns"],
        json!({"source": "blue", "targets": "green", "done": "6/6", "commit": commit[..7]})
    );
    assert_eq!(daemon.metric("homeward_commit_to_ready_seconds_count"), Some(1.0));
    assert!(daemon.metric("homeward_git_last_success_timestamp_seconds").unwrap() > 1.7e9);

    green.cut();
    eventually("the outage is counted", || {
        daemon.metric("homeward_cluster_errors_total{cluster=\"green\"}") > Some(0.0)
    });
    eventually("it is named", || daemon.metric("homeward_cluster_unreachable{cluster=\"green\"}") == Some(1.0));
    let metrics = daemon.get("/metrics").1;
    let alerts = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/monitoring/alerts.yaml")).unwrap();
    for name in alerts.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("homeward_")) {
        assert!(metrics.contains(&format!("\n{name}")), "{name} is not in {metrics}");
    }
    green.mend();

    story.repo.commit(&[(WEB, "<!channel> & <b>: [")]);
    story.await_phase("Invalid");
    let said = |part: &str| slack.requests().iter().any(|request| text(&request.json()["text"]).contains(part));
    eventually("Slack has heard", || said("shop is Invalid") && said("shop is Held") && said("shop is Ready"));
    assert_eq!(slack.requests()[0].body, slack.requests()[1].body);
    let events = story.clusters.list(HUB, "Event", &story.state);
    let event = |reason: &str| {
        events.iter().find(|event| event["reason"] == reason).map(|e| json!([e["type"], e["involvedObject"]["name"]]))
    };
    assert_eq!([event("Held"), event("Ready")], [Some(json!(["Warning", "shop"])), Some(json!(["Normal", "shop"]))]);
    watch.stop().exits(0);
    let log = daemon.stop().exits(0).err;
    assert!(
        log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok_and(|line| line["message"].is_string()))
            && !log.contains("marker"),
        "{log}"
    );
}

#[test]
fn a_push_webhook_to_any_replica_makes_the_leader_fetch_at_once() {
    let story = Story::new();
    let secret = story.file("secret", "first\n");
    let replica = || story.spawn(&format!("run --interval 1h --webhook-secret-file {secret}"));
    let leader = replica();
    leader.await_log("the head is");
    let standby = replica();
    standby.await_log("standing by");
    assert_eq!(
        (standby.get("/readyz").0, standby.metric("homeward_leader"), leader.metric("homeward_leader")),
        (200, Some(0.0), Some(1.0))
    );

    let body = br#"{"ref": "refs/heads/main"}"#;
    let sign = |secret: &str| {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(body).finalize();
        mac.into_bytes().iter().map(|byte| format!("{byte:02x}")).collect::<String>()
    };
    let push = |to: &Running, header: &str| call(&to.address(), "POST /webhook", &format!("{header}\r\n"), body).0;
    story.declare(TO_GREEN, &settings("refused"));
    for header in [
        "X-Other: a",
        "X-Gitlab-Token: firs",
        "X-Gitea-Signature: é",
        "X-Hub-Signature-256: sha256=",
        &format!("X-Gitea-Signature: {}", sign("other")),
    ] {
        assert_eq!(push(&leader, header), 401, "{header}");
    }
    assert_eq!(
        call(&leader.address(), "POST /webhook", "X-Gitlab-Token: first\r\nContent-Length: 2000000\r\n", b"").0,
        413
    );
    for_a_while("nothing is fetched", || story.works().is_empty());

    story.file("secret", "second");
    let headers = [
        format!("X-Hub-Signature-256: sha256={}", sign("second")),
        format!("X-Gitea-Signature: {}", sign("second")),
        "X-Gitlab-Token: second".into(),
    ];
    for (theme, (to, header)) in
        ["a", "b", "c"].into_iter().zip([&leader, &standby, &standby].into_iter().zip(&headers))
    {
        story.declare(TO_GREEN, &settings(theme));
        assert_eq!(push(to, header), 202);
        eventually("the commit arrives", || story.theme(GREEN) == theme);
    }

    // Of a form, Gitea signs only the field, and in both headers.
    story.declare(TO_GREEN, &settings("d"));
    let form =
        form_urlencoded::Serializer::new(String::new()).append_pair("payload", str::from_utf8(body).unwrap()).finish();
    let push_a_form = |secret: &str| {
        let signed = format!("X-Gitea-Signature: {0}\r\nX-Hub-Signature-256: sha256={0}\r\n", sign(secret));
        call(&leader.address(), "POST /webhook", &signed, form.as_bytes()).0
    };
    assert_eq!([push_a_form("other"), push_a_form("second")], [401, 202]);
    eventually("the commit arrives", || story.theme(GREEN) == "d");

    // Each fetch now fails, which counts them.
    fs::rename(story.repo.folder.join(".git"), story.repo.folder.join("gone")).unwrap();
    let began = std::time::Instant::now();
    (0..100).for_each(|_| assert_eq!(push(&leader, &headers[2]), 202));
    let most = 2.0 + 2.0 * began.elapsed().as_secs_f64();
    eventually("it has fetched", || leader.metric("homeward_git_failures_total") > Some(0.0));
    for_a_while("the burst is merged", || leader.metric("homeward_git_failures_total") <= Some(most));
}

#[test]
fn probes_and_pushes_are_answered_among_hundreds_of_requests_that_never_end() {
    let story = Story::new();
    let daemon = story.spawn(&format!("run --webhook-secret-file {}", story.file("secret", "secret")));
    daemon.await_log("the head is");
    let address = daemon.address();
    let megabytes = || {
        let status = fs::read_to_string(format!("/proc/{}/status", daemon.child.id())).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<usize>().unwrap() / 1024
    };
    let before = megabytes();
    let unfinished = |(length, sent): (usize, usize)| {
        let mut stream = TcpStream::connect(&address).unwrap();
        let head =
            format!("POST /webhook HTTP/1.1\r\nHost: a\r\nX-Gitea-Signature: 00\r\nContent-Length: {length}\r\n\r\n");
        // One that is turned away cannot be written to its end.
        stream.write_all(&[head.as_bytes(), &vec![b'a'; sent]].concat()).ok();
        stream
    };
    let large: Vec<TcpStream> = [(1_000_000, 900_000); 260].map(unfinished).into();
    assert_eq!(call(&address, "POST /webhook", "Content-Length: 1000000\r\n", b"").0, 503);
    let small: Vec<TcpStream> = [(1000, 900); 300].map(unfinished).into();

    assert_eq!([daemon.get("/healthz").0, daemon.get("/readyz").0], [200, 200]);
    assert_eq!(call(&address, "POST /webhook", "X-Gitlab-Token: secret\r\n", b"{}").0, 202);
    // The probes did not have to wait for these to time out.
    let newest = small.last().unwrap();
    newest.set_nonblocking(true).unwrap();
    assert!(newest.peek(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock));
    assert!(megabytes() < before + 40, "{before} MB grew to {} with {} large bodies", megabytes(), large.len());
}

#[test]
fn sigterm_hands_the_lease_to_a_replica_that_is_standing_by() {
    let story = Story::shop();
    let start = story.snapshot();
    let leader = story.daemon();
    leader.await_log("leading");
    let standby = story.daemon();
    standby.await_log("standing by");
    story.repo.commit(&[(PLAN, &moving(""))]);
    leader.await_log("write a Work");
    assert!(!standby.log().contains("Work"));
    leader.stop().exits(0);
    story.await_phase("Ready");
    story.repo.revert();
    eventually("the hub is empty", || story.hub_is_empty());
    story.assert_back_at(&start);
}

#[test]
fn an_idle_daemon_writes_only_the_lease_and_lists_nothing() {
    let (story, _) = Story::moved("");
    let daemon = story.daemon();
    let counts = || {
        let metrics = daemon.get("/metrics").1;
        let requests = metrics.lines().filter(|line| line.starts_with("homeward_cluster_requests_total"));
        requests
            .filter(|line| !line.contains("watch") && !line.contains("(hub)\",verb=\"update"))
            .map(str::to_owned)
            .collect::<std::collections::BTreeSet<_>>()
    };
    daemon.await_log("shop: Ready");
    eventually("it is at rest", || counts() == (std::thread::sleep(std::time::Duration::from_secs(1)), counts()).1);
    let before = counts();
    let migration = story.clusters.get(HUB, "Migration", &story.state, "shop");
    (0..3).for_each(|_| for_a_while("nothing is asked", || counts() == before));
    assert_eq!(story.clusters.get(HUB, "Migration", &story.state, "shop"), migration);
}

#[test]
#[ignore = "needs chromium"]
fn the_status_page_shows_each_plan_as_text_and_no_manifest() {
    let story = Story::shop();
    let role = object("rbac.authorization.k8s.io/v1", "Role", "'<img src=x onerror=alert(1)>'", "");
    story.create(GREEN, &role);
    story.repo.commit(&[(PLAN, &moving("cutover: {approval: Manual}")), (SETTINGS, &settings("marker"))]);
    story.repo.commit(&[("b/plan.yaml", &plan("hostile", TO_GREEN)), ("b/manifests/a.yaml", &role)]);
    let daemon = story.daemon();
    story.await_phase("Held");
    eventually("the page has caught up", || daemon.get("/").1.contains("move traffic"));

    let page = story
        .browse(&format!("http://{}/", daemon.address()))
        .says("<b>blue</b>")
        .says("→")
        .says("<code>homeward approve shop</code>")
        .says("<th>Not done</th>")
        .says(&format!("<td>Deployment {}/web</td>", story.ns))
        .says("plan added: 2 objects");
    let page = page.says("&lt;img src=x onerror=alert(1)&gt; already exists").out;
    assert!(!page.contains("<img") && !page.contains("marker") && !page.contains("<script"), "{page}");
}
