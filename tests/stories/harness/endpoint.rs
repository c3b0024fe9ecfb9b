//! An HTTP server on loopback that stands in for another service, and remembers what it was sent.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
};

use rustls::{ServerConnection, StreamOwned};

use super::tls;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// With names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(stream: &mut impl Read) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let [method, path, _] = first.split(' ').collect::<Vec<_>>()[..] else { return None };
        let headers =
            lines.filter_map(|line| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned())));
        let headers: BTreeMap<_, _> = headers.collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).ok()?;
        Some(Self { method: method.into(), path: path.into(), headers, body })
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub struct Endpoint {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Endpoint {
    pub fn serve(answer: impl FnMut(&Request) -> (u16, String) + Send + 'static) -> Self {
        Self::serve_with("", answer)
    }

    /// Each of `headers` ends its line.
    pub fn serve_with(headers: &'static str, answer: impl FnMut(&Request) -> (u16, String) + Send + 'static) -> Self {
        Self::start("http", |stream| stream, headers, answer)
    }

    /// Also returns the PEM of its authority.
    pub fn serve_tls(answer: impl FnMut(&Request) -> (u16, String) + Send + 'static) -> (Self, String) {
        let (config, authority) = tls::for_loopback();
        let wrap = move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
        (Self::start("https", wrap, "", answer), authority)
    }

    fn start<S: Read + Write>(
        scheme: &str,
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
        headers: &'static str,
        mut answer: impl FnMut(&Request) -> (u16, String) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = endpoint.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().map(wrap) {
                let Some(request) = Request::read(&mut stream) else { continue };
                let (status, body) = answer(&request);
                requests.lock().unwrap().push(request);
                let head = format!("HTTP/1.1 {status} Answer\r\n{headers}Connection: close");
                write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
                    .and_then(|()| stream.flush())
                    .ok();
            }
        });
        endpoint
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

/// `request` is a method and a path, and each of `headers` ends its line. Returns the status and the whole answer.
pub fn call(address: &str, request: &str, headers: &str, body: &[u8]) -> (u16, String) {
    let mut stream = TcpStream::connect(address).unwrap();
    let length =
        if headers.contains("Content-Length") { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
    write!(stream, "{request} HTTP/1.1\r\nHost: {address}\r\n{headers}{length}\r\n").unwrap();
    stream.write_all(body).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer)
}
