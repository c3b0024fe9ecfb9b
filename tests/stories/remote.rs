//! Real Git servers on loopback, and signed commits.

use std::{
    fs,
    io::Write,
    net::TcpStream,
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::harness::*;

fn tool(story: &Story, line: &str) -> Ran {
    let mut command = Command::new("sh");
    command.args(["-c", line]).current_dir(story.scratch.path()).env("GNUPGHOME", story.scratch.path());
    Ran::of(command.env("GIT_CONFIG_GLOBAL", "/dev/null")).exits(0)
}

/// A proxy that wants a password, and tunnels only to `upstream`. It counts its tunnels.
fn proxy(upstream: String, tunnels: Arc<Mutex<usize>>) -> String {
    let (listener, port) = listen();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let Some(request) = Request::read(&mut client) else { continue };
            if request.path != upstream
                || request.headers.get("proxy-authorization")
                    != Some(&format!("Basic {}", BASE64_STANDARD.encode("me:marker")))
            {
                let refusal = "HTTP/1.1 407 No\r\nProxy-Authenticate: Basic realm=\"a\"\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
                client.write_all(refusal.as_bytes()).ok();
                continue;
            }
            let server = TcpStream::connect(&upstream).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok();
            *tunnels.lock().unwrap() += 1;
            pipe(&client, &server);
            pipe(&server, &client);
        }
    });
    format!("http://me:marker@127.0.0.1:{port}")
}

#[test]
#[ignore = "needs git"]
fn https_works_with_a_private_authority_a_proxy_and_a_password_that_rotates_and_is_never_shown() {
    let story = Story::new();
    let password = Arc::new(Mutex::new("marker/1@ %"));
    let tunnels = Arc::default();
    story.declare(TO_GREEN, &settings("first"));
    let (url, authority) = https(&story, password.clone());
    let file = story.file("password", "marker/1@ %\r\n");
    let flags = format!("--repo {url} --git-username bot --git-password-file {file}");
    let run = |line: &str| Ran::of(story.command(line).env("NO_PROXY", "*"));
    run(&format!("validate {flags}")).exits(2).says("--git-ca-file");
    run(&format!("validate {flags} --git-ca-file {file}")).exits(2).says("holds no certificate");
    run(&format!("validate --repo {} --git-ca-file {authority}", url.replace("//", "//bot:marker%2F1%40%20%25@")))
        .exits(0);

    let proxy = proxy(url.split('/').nth(2).unwrap().into(), Arc::clone(&tunnels));
    let daemon = story.spawn(&format!("run --interval 200ms {flags} --git-ca-file {authority} --git-proxy {proxy}"));
    story.await_phase("Ready");
    *password.lock().unwrap() = "marker-2";
    daemon.await_log("refused the one given");
    let shown = daemon.get("/").1 + &daemon.get("/metrics").1;
    story.declare(TO_GREEN, &settings("second"));
    story.file("password", "marker-2");
    eventually("the commit arrives", || story.theme(GREEN) == "second");

    // The cache may vanish at any time.
    fs::rename(story.scratch.path().join("homeward"), story.scratch.path().join("old")).unwrap();
    story.repo.remove(PLAN).commit(&[]);
    eventually("the hub is empty", || story.hub_is_empty());
    let shown = shown + &daemon.stop().exits(0).err;
    assert!(*tunnels.lock().unwrap() > 2 && !shown.contains("marker") && !shown.contains("Ym90Om1hcmtlc"), "{shown}");
}

#[test]
fn a_server_that_is_silent_or_never_finishes_is_given_up_at_the_deadline() {
    for drips in [false, true] {
        let (listener, port) = listen();
        let cache = tempfile::tempdir().unwrap();
        thread::spawn(move || {
            let mut stream = listener.accept().unwrap().0;
            let head = "HTTP/1.1 200 OK\r\nContent-Type: application/x-git-upload-pack-advertisement\r\nContent-Length: 99999\r\n\r\nfff0";
            let mut more = if drips { head } else { "" };
            while stream.write_all(more.as_bytes()).is_ok() {
                thread::sleep(std::time::Duration::from_millis(100));
                more = if drips { "a" } else { "" };
            }
        });
        let mut command = homeward();
        command.args(["validate", "--git-timeout", "1s", "--repo", &format!("http://127.0.0.1:{port}/plans.git")]);
        let ran = Ran::of(command.env("XDG_CACHE_HOME", cache.path()).env("NO_PROXY", "*")).exits(2);
        assert!(ran.err.contains("took longer than 1s") || (!drips && ran.err.contains("timed out")), "{}", ran.err);
    }
}

#[test]
#[ignore = "needs sshd and git"]
fn ssh_works_with_a_key_and_only_with_a_host_key_from_the_named_file() {
    let story = Story::new();
    story.declare(TO_GREEN, &settings("dark"));
    tool(&story, "for key in host stranger user; do ssh-keygen -q -t ed25519 -N '' -f $key; done");
    let folder = story.scratch.path().display();
    let port = listen().1;
    let config = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPidFile none\n"
    );
    let sshd =
        story.start(Command::new("/usr/sbin/sshd").args(["-D", "-e", "-f", &story.file("sshd_config", &config)]));
    sshd.await_log("listening");
    let url = format!("ssh://{}@127.0.0.1:{port}{folder}/plans", tool(&story, "id -un").out.trim());
    let validate = |key: &str, host: &str| {
        let known = fs::read_to_string(format!("{folder}/{host}.pub")).map(|key| format!("[127.0.0.1]:{port} {key}"));
        let known = story.file("known_hosts", &known.unwrap_or_default());
        tool(&story, "ssh-keygen -H -f known_hosts");
        story.run(&format!("validate --repo {url} --ssh-key {folder}/{key} --known-hosts {known}"))
    };
    validate("user", "host").exits(0).says("1 plan checked");
    validate("user", "stranger").exits(2).says("--known-hosts");
    validate("user", "nobody").exits(2).says("--known-hosts");
    validate("stranger", "host").exits(2).says("refused the one given");
    validate("missing", "host").exits(2).says("--ssh-key");
}

#[test]
#[ignore = "needs git, ssh-keygen and gpg"]
fn only_a_head_that_a_listed_key_has_signed_is_applied() {
    let story = Story::new();
    let generate = "for key in ours theirs; do ssh-keygen -q -t ed25519 -N '' -f $key; gpg -q --batch --passphrase '' --quick-gen-key $key@homeward.invalid ed25519; done";
    tool(
        &story,
        &format!("{generate}; (echo \"a@homeward.invalid $(cat ours.pub)\"; gpg --armor --export ours@) > signers"),
    );
    let sync = |theme: &str, signing: &str| {
        story.repo.write(PLAN, &plan("shop", TO_GREEN));
        story.repo.write(SETTINGS, &settings(theme));
        tool(
            &story,
            &format!("cd plans; git add -A; git -c user.name=a -c user.email=a@homeward.invalid {signing} -qm change"),
        );
        story.run(&format!("sync --allowed-signers {}/signers", story.scratch.path().display()))
    };
    sync("ssh", "-c gpg.format=ssh commit -S../ours").exits(0);
    sync("unsigned", "commit").exits(2).says("is not signed, so it is not applied");
    sync("stranger", "-c gpg.format=ssh commit -S../theirs").exits(2).says("not signed by a valid key");
    sync("another", "commit -Stheirs@").exits(2).says("not signed by a valid key");
    assert_eq!(story.theme(GREEN), "ssh");
    sync("pgp", "commit -Sours@").exits(0);

    // A good signature, on other content.
    let (signature, content) = story.repo.git.extract_signature(&story.repo.head(), None).unwrap();
    let forged = story.repo.git.commit_signed(
        &content.as_str().unwrap().replace("change", "forged"),
        signature.as_str().unwrap(),
        None,
    );
    story.repo.reset(forged.unwrap());
    let signers = format!("--allowed-signers {}/signers", story.scratch.path().display());
    story.run(&format!("sync {signers}")).exits(2).says("not signed by a valid key");

    story.repo.remove(PLAN).commit(&[]);
    let daemon = story.spawn(&format!("run {signers}"));
    daemon.await_log("is not signed");
    story.patch(GREEN, "ConfigMap/settings", "data: {theme: neon}");
    eventually("the signed version stays in force", || story.theme(GREEN) == "pgp");
    tool(&story, "gpgconf --kill all");
}

#[test]
fn the_cache_does_not_keep_a_pack_for_each_push() {
    let story = Story::new();
    let url = format!("file://{}", story.repo.folder.display());
    let packs = || {
        let copies = fs::read_dir(story.scratch.path().join("homeward/git")).unwrap().map(|copy| copy.unwrap().path());
        let files = copies.filter_map(|copy| fs::read_dir(copy.join("objects/pack")).ok()).flatten();
        files.flatten().filter(|file| file.file_name().to_string_lossy().ends_with(".pack")).count()
    };
    let push = |number: usize| {
        story.declare(TO_GREEN, &settings(&format!("v{number}")));
        story.run(&format!("render --repo {url}")).exits(0).says(&format!("theme: v{number}"));
        packs()
    };
    assert_eq!((0..100).map(push).max(), Some(64));

    // A daemon does not wait for that many, since it can choose a moment when nothing is new.
    assert!(packs() > 32);
    let _daemon = story.spawn(&format!("run --interval 200ms --repo {url}"));
    eventually("the cache is one pack", || packs() == 1);
    story.declare(TO_GREEN, &settings("last"));
    eventually("the next commit arrives", || story.theme(GREEN) == "last");
}

#[test]
#[ignore = "needs git 2.45"]
fn a_clone_that_cannot_be_read_gets_an_error_with_a_fix_that_works() {
    let story = Story::new();
    story.declare(TO_GREEN, &settings("first"));
    story.declare(TO_GREEN, &settings("second"));
    tool(&story, "git -C plans config uploadpack.allowFilter true");
    let clones = [
        ("--ref-format=reftable", "true", "clone with `--ref-format=files`"),
        ("", "git sparse-checkout set --sparse-index other", "git sparse-checkout reapply --no-sparse-index"),
        ("", "git update-index --split-index", "git update-index --no-split-index"),
        ("--filter=blob:none", "true", "clone without `--filter`"),
        ("--filter=tree:0", "true", "clone without `--filter`"),
    ];
    for (number, (flags, then, fix)) in clones.into_iter().enumerate() {
        tool(&story, &format!("git clone {flags} file://$PWD/plans {number} && cd {number} && {then}"));
        let diff = || story.run(&format!("diff --base HEAD~1 --repo ../{number}"));
        diff().exits(2).says(fix);
        if fix.starts_with("git ") {
            tool(&story, &format!("cd {number} && {fix}"));
            diff().exits(1).says("theme: second");
        }
    }
}
