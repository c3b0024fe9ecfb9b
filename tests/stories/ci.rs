//! The CI examples.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::harness::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/ci");

#[test]
#[ignore = "needs actionlint and shellcheck"]
fn the_workflow_and_its_script_pass_their_linters() {
    Ran::of(Command::new("actionlint").arg("github.yaml").current_dir(EXAMPLES)).exits(0);
    Ran::of(Command::new("shellcheck").arg("comment.sh").current_dir(EXAMPLES)).exits(0);
    let gitlab = documents(&fs::read_to_string(format!("{EXAMPLES}/gitlab.yaml")).unwrap());
    assert!(gitlab[0]["homeward"]["script"].as_array().unwrap().iter().all(Value::is_string));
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
