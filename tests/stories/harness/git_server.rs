//! A story's repository over HTTPS, from `git http-backend`.

use std::{
    io::{Read, Write},
    net::TcpListener,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rustls::{ServerConnection, StreamOwned};

use super::{Request, Story, tls};

pub fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

/// Has `git http-backend` answer one request.
fn backend(root: &PathBuf, stream: &mut (impl Read + Write), password: &str) -> Option<()> {
    let request = Request::read(stream)?;
    let given = request.headers.get("authorization").cloned().unwrap_or_default();
    if given != format!("Basic {}", BASE64_STANDARD.encode(format!("bot:{password}"))) {
        let head = "HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"git\"\r\nConnection: close";
        return write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{given}", given.len()).ok();
    }
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let mut git = Command::new("git");
    git.arg("http-backend")
        .env("GIT_PROJECT_ROOT", root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("REQUEST_METHOD", &request.method);
    git.env("PATH_INFO", path).env("QUERY_STRING", query).env("CONTENT_TYPE", "application/x-git-upload-pack-request");
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    git.stdin.take().unwrap().write_all(&request.body).ok();
    let output = git.wait_with_output().unwrap().stdout;
    let length = output.len() - output.windows(4).position(|end| end == b"\r\n\r\n")? - 4;
    write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n").ok()?;
    stream.write_all(&output).and_then(|()| stream.flush()).ok()
}

/// Serves the story's repository over HTTPS. Returns its URL, and the file with its authority.
pub fn https(story: &Story, password: Arc<Mutex<&'static str>>) -> (String, String) {
    let (config, authority) = tls::for_loopback();
    let ((listener, port), root) = (listen(), story.scratch.path().to_owned());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
            let root = root.clone();
            let password = *password.lock().unwrap();
            thread::spawn(move || backend(&root, &mut stream, password));
        }
    });
    (format!("https://127.0.0.1:{port}/plans/.git"), story.file("ca.pem", &authority))
}
