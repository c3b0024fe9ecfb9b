//! The CI examples.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use crate::harness::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/ci");

#[test]
#[ignore = "needs actionlint and shellcheck"]
fn the_workflow_and_its_scripts_pass_their_linters() {
    Ran::of(Command::new("actionlint").arg("github.yaml").current_dir(EXAMPLES)).exits(0);
    Ran::of(Command::new("shellcheck").args(["comment.sh", "tools.sh"]).current_dir(EXAMPLES)).exits(0);
}

/// A forge whose request has a page and a half of comments, one of which quotes the marker.
fn forge() -> Endpoint {
    let comment = |id: usize, author: &str, body: &Value| json!({"id": id, "user": {"login": author}, "body": body});
    let mut comments: Vec<Value> =
        (0..150).map(|id| comment(id, "someone", &json!("<!-- homeward --> quoted"))).collect();
    Endpoint::serve(move |request: &Request| match &*request.method {
        _ if request.headers["authorization"] != "Bearer token" => (401, "{}".into()),
        "GET" => {
            let page: usize = request.path.rsplit('=').next().unwrap().parse().unwrap();
            (200, json!(comments.chunks(100).nth(page - 1).unwrap_or_default()).to_string())
        }
        method => {
            comments.extend((method == "POST").then(|| comment(150, "bot", &request.json()["body"])));
            (200, "{}".into())
        }
    })
}

#[test]
#[ignore = "needs curl and jq"]
fn the_script_keeps_one_comment_up_to_date() {
    for (name, list, update) in [
        ("github", "/repos/a/b/issues/7/comments", "PATCH /repos/a/b/issues/comments/150"),
        ("gitlab", "/projects/1/merge_requests/7/notes", "PUT /projects/1/merge_requests/7/notes/150"),
    ] {
        let forge = forge();
        let report = tempfile::NamedTempFile::new().unwrap();
        let comment = |text: &str, token: &str| {
            fs::write(&report, text).unwrap();
            let mut script = Command::new(format!("{EXAMPLES}/comment.sh"));
            script.arg(name).arg(report.path()).env("COMMENTS_URL", format!("{}{list}", forge.url));
            Ran::of(script.envs([("TOKEN", token), ("AUTHOR", "bot"), ("no_proxy", "127.0.0.1")]))
        };
        let awkward = "### $(false) `false` \"quoted\" \\ @file\n".repeat(1500);
        comment("first", "token").exits(0);
        comment(&awkward, "token").exits(0);
        comment("refused", "wrong").exits(22);
        let writes = forge.requests().into_iter().filter(|request| request.method != "GET");
        let writes: Vec<_> =
            writes.map(|write| (format!("{} {}", write.method, write.path), write.json()["body"].clone())).collect();
        let marked = |text: &str| json!(format!("<!-- homeward -->\n{text}"));
        assert_eq!(writes, [(format!("POST {list}"), marked("first")), (update.into(), marked(&awkward))]);
    }
}

/// They reach no network, and hand out the programs in `$REAL`.
const STAND_INS: [(&str, &str); 3] = [
    (
        "cargo",
        r#"echo "$*" >>"$BUILDS"
        root=$HOME/.cargo
        while [ $# -gt 0 ]; do [ "$1" != --root ] || root=$2; shift; done
        mkdir -p "$root/bin" && ln -sf "$REAL/homeward" "$root/bin/" && echo '{}' >"$root/.crates2.json""#,
    ),
    ("apt-get", r#"case "$*" in install*jq*) ln -sf "$REAL/jq" "$HOME/bin/" ;; esac"#),
    (
        "curl",
        r#"case "$*" in
        *http://127.0.0.1:*) exec "$REAL/curl" "$@" ;;
        */kustomize_*) tar -cz -C "$REAL" kustomize ;;
        */helm-*) tar -cz -C "$REAL" linux-amd64/helm ;;
        *) exit 6 ;;
        esac"#,
    ),
];

fn example(name: &str) -> Value {
    serde_yaml::from_str(&fs::read_to_string(format!("{EXAMPLES}/{name}")).unwrap()).unwrap()
}

fn link_program(name: &str, folder: &Path) {
    let path = env::var_os("PATH").unwrap();
    let found = env::split_paths(&path).map(|folder| folder.join(name)).find(|file| file.is_file());
    fs::create_dir_all(folder).unwrap();
    symlink(found.unwrap_or_else(|| panic!("{name} is not on PATH")), folder.join(name)).unwrap();
}

/// Copies a file or a folder, if it is there.
fn copy(from: &Path, to: &Path) -> bool {
    if from.exists() {
        fs::create_dir_all(to.parent().unwrap()).unwrap();
        Ran::of(Command::new("cp").arg("-aT").arg(from).arg(to)).exits(0);
    }
    from.exists()
}

/// A repository with the examples' scripts, a kustomization and a chart, and the runners of its jobs.
struct Project {
    scratch: tempfile::TempDir,
    repo: Repo,
    forge: Endpoint,
}

impl Project {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let (bin, real) = (scratch.path().join("bin"), scratch.path().join("real"));
        for name in ["bash", "cat", "gzip", "ln", "mkdir", "mktemp", "tar"] {
            link_program(name, &bin);
        }
        for (name, script) in STAND_INS {
            fs::write(bin.join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        for name in ["curl", "jq", "kustomize"] {
            link_program(name, &real);
        }
        link_program("helm", &real.join("linux-amd64"));
        symlink(under_test(), real.join("homeward")).unwrap();

        let repo = Repo::new(&scratch.path().join("plans"), "shop");
        for name in ["comment.sh", "tools.sh"] {
            assert!(copy(&Path::new(EXAMPLES).join(name), &repo.folder.join(".ci").join(name)));
        }
        repo.commit(&[
            (WEB, &web("app:1", 2)),
            ("shop/manifests/kustomization.yaml", "resources: [web.yaml]\nnamePrefix: built-\n"),
            ("shop/chart/Chart.yaml", "{apiVersion: v2, name: cache, version: 1.0.0}\n"),
            ("shop/chart/templates/settings.yaml", &config_map("'{{ .Release.Name }}-settings'", "theme: dark")),
        ]);
        Self { scratch, repo, forge: forge() }
    }

    /// A new machine's home, with a clone in `work`.
    fn runner(&self) -> PathBuf {
        let home = self.scratch.path().join(format!("runner-{}", fastrand::u32(..)));
        fs::create_dir_all(home.join("bin")).unwrap();
        Ran::of(Command::new("git").arg("clone").arg(&self.repo.folder).arg(home.join("work"))).exits(0);
        home
    }

    /// `first` is the folders to put first on PATH, one on each line.
    fn shell(&self, home: &Path, first: &str, script: &str) -> Command {
        let scratch = self.scratch.path();
        let mut path: Vec<PathBuf> = first.lines().map(PathBuf::from).collect();
        path.extend([home.join(".cargo/bin"), home.join("bin"), scratch.join("bin")]);
        let mut shell = Command::new(scratch.join("bin/bash"));
        shell.args(["-e", "-c", script]).current_dir(home.join("work")).env_clear();
        shell.env("PATH", env::join_paths(path).unwrap()).env("HOME", home).env("TMPDIR", home);
        shell.env("REAL", scratch.join("real")).env("BUILDS", scratch.join("builds"));
        shell.envs([("HOMEWARD_GIT", "source"), ("HOMEWARD_REV", "commit"), ("TOKEN", "token"), ("AUTHOR", "bot")]);
        shell.env("COMMENTS_URL", format!("{}/issues/7/comments", self.forge.url));
        shell
    }

    /// Runs the workflow for `main` or for a pull request. Each sees its own caches and those of `main`.
    fn github(&self, reference: &str, base: &str) -> bool {
        let workflow = example("github.yaml");
        let is_a_pull_request = reference != "main";
        assert!(is_a_pull_request || workflow["on"]["push"]["branches"] == json!(["main"]));
        let home = self.runner();
        link_program("jq", &home.join("bin"));
        let (mut passed, mut hit) = (true, false);
        for step in workflow["jobs"]["review"]["steps"].as_array().unwrap() {
            let runs = match step["if"].as_str() {
                None => passed,
                Some("steps.cache.outputs.cache-hit != 'true'") => passed && !hit,
                Some(condition) if condition.contains("!cancelled() && github.event") => is_a_pull_request,
                Some(condition) => panic!("teach this test the condition {condition}"),
            };
            let cached = home.join(step["with"]["path"].as_str().unwrap_or_default().trim_start_matches("~/"));
            let key = step["with"]["key"].as_str().unwrap_or_default();
            let cache = |reference: &str| self.scratch.path().join("caches").join(reference).join(key);
            match step["uses"].as_str() {
                _ if !runs => {}
                Some("actions/checkout@v4") => {}
                Some("actions/cache/restore@v4") => {
                    hit = copy(&cache(reference), &cached) || copy(&cache("main"), &cached);
                }
                Some("actions/cache/save@v4") => assert!(copy(&cached, &cache(reference))),
                Some(action) => panic!("teach this test the action {action}"),
                None => {
                    let first = fs::read_to_string(home.join("path")).unwrap_or_default();
                    let mut shell = self.shell(&home, &first, step["run"].as_str().unwrap());
                    shell.env("BASE", base).env("RUNNER_TEMP", &home).env("GITHUB_PATH", home.join("path"));
                    passed &= succeeds(shell.env("GITHUB_STEP_SUMMARY", home.join("summary")));
                }
            }
        }
        passed
    }

    /// Runs the job for a merge request. All its lines share one shell.
    fn gitlab(&self, base: &str) -> bool {
        let pipeline = example("gitlab.yaml");
        let job = &pipeline["homeward"];
        let home = self.runner();
        let cached = home.join("work").join(job["cache"]["paths"][0].as_str().unwrap());
        let cache = self.scratch.path().join("cache");
        copy(&cache, &cached);
        let lines = job["before_script"].as_array().unwrap().iter().chain(job["script"].as_array().unwrap());
        let lines: Vec<&str> = lines.map(|line| line.as_str().unwrap()).collect();
        let passed = succeeds(self.shell(&home, "", &lines.join("\n")).env("CI_MERGE_REQUEST_DIFF_BASE_SHA", base));
        if passed || job["cache"]["when"] == "always" {
            copy(&cached, &cache);
        }
        let status = Ran::of(Command::new("git").args(["status", "--porcelain"]).current_dir(home.join("work")));
        assert_eq!(status.exits(0).out, "", "Homeward would read these as the repository's own files");
        passed
    }

    fn builds(&self) -> usize {
        fs::read_to_string(self.scratch.path().join("builds")).unwrap().lines().count()
    }

    #[track_caller]
    fn assert_the_comment_says(&self, part: &str) {
        let comment = self.forge.requests().pop().unwrap().json();
        assert!(comment["body"].as_str().unwrap().contains(part), "{part:?} is not in {comment}");
    }
}

fn succeeds(shell: &mut Command) -> bool {
    let ran = Ran::of(shell);
    eprintln!("{}{}", ran.err, ran.out);
    ran.code == 0
}

const CHART: &str = "charts: [{path: chart, releaseName: cache}]";
const MISTAKE: &str = "cutover: {delay: soon}";

#[test]
#[ignore = "needs curl, git, helm, jq and kustomize"]
fn the_github_workflow_reviews_a_kustomization_and_a_chart_and_builds_once() {
    let project = Project::new();
    project.repo.commit(&[(PLAN, &moving(MISTAKE))]);
    assert!(!project.github("main", ""));
    assert!(project.forge.requests().is_empty());

    let base = project.repo.revert().to_string();
    project.repo.commit(&[(PLAN, &moving(MISTAKE))]);
    assert!(!project.github("pull-1", &base));
    project.assert_the_comment_says("spec.cutover.delay");

    project.repo.commit(&[(PLAN, &moving(CHART))]);
    assert!(project.github("pull-2", &base));
    project.assert_the_comment_says("built-web");
    project.assert_the_comment_says("cache-settings");
    assert_eq!(project.builds(), 1);
}

#[test]
#[ignore = "needs curl, git, helm, jq and kustomize"]
fn the_gitlab_job_reviews_a_kustomization_and_a_chart_and_builds_once() {
    let project = Project::new();
    let base = project.repo.head().to_string();
    project.repo.commit(&[(PLAN, &moving(MISTAKE))]);
    assert!(!project.gitlab(&base));
    project.assert_the_comment_says("spec.cutover.delay");

    project.repo.commit(&[(PLAN, &moving(CHART))]);
    assert!(project.gitlab(&base));
    project.assert_the_comment_says("built-web");
    project.assert_the_comment_says("cache-settings");
    assert_eq!(project.builds(), 1);
}
