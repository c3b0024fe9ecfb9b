//! A TCP relay on loopback in front of one member, to make it unreachable for one story only.

use std::{
    io::copy,
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    sync::{Arc, Mutex},
    thread,
};

use serde_json::json;

use super::{GREEN, documents, text};

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Open,
    Cut,
    Silent,
}

pub struct Relay(Arc<Mutex<(Mode, Vec<TcpStream>)>>);

impl Relay {
    /// Also returns a kubeconfig in which `cluster` is behind the relay. A name that has no context gets green's.
    pub(super) fn open(kubeconfig: &Path, cluster: &str) -> (Self, String) {
        let mut config = documents(&std::fs::read_to_string(kubeconfig).unwrap()).remove(0);
        let named = |list: &serde_json::Value, name: &str| {
            list.as_array().unwrap().iter().find(|item| item["name"] == name).cloned()
        };
        let mut context = named(&config["contexts"], cluster).or_else(|| named(&config["contexts"], GREEN)).unwrap();
        let mut server = named(&config["clusters"], text(&context["context"]["cluster"])).unwrap();
        let upstream = text(&server["cluster"]["server"]).trim_start_matches("https://").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        server["name"] = json!("relay");
        server["cluster"]["server"] = json!(format!("https://{}", listener.local_addr().unwrap()));
        (context["name"], context["context"]["cluster"]) = (json!(cluster), json!("relay"));
        config["clusters"].as_array_mut().unwrap().push(server);
        config["contexts"].as_array_mut().unwrap().retain(|other| other["name"] != cluster);
        config["contexts"].as_array_mut().unwrap().push(context);

        let relay = Self(Arc::new(Mutex::new((Mode::Open, Vec::new()))));
        let state = relay.0.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (mode, connections) = &mut *state.lock().unwrap();
                if *mode == Mode::Open {
                    let server = TcpStream::connect(&upstream).unwrap();
                    pipe(&client, &server);
                    pipe(&server, &client);
                }
                connections.extend((*mode != Mode::Cut).then_some(client));
            }
        });
        (relay, config.to_string())
    }

    fn set(&self, mode: Mode) {
        let mut state = self.0.lock().unwrap();
        state.0 = mode;
        state.1.drain(..).for_each(|connection| drop(connection.shutdown(Shutdown::Both)));
    }

    pub fn cut(&self) {
        self.set(Mode::Cut);
    }

    /// Accepts connections, and never answers.
    pub fn silence(&self) {
        self.set(Mode::Silent);
    }

    pub fn mend(&self) {
        self.set(Mode::Open);
    }
}

pub fn pipe(from: &TcpStream, to: &TcpStream) {
    let mut from = from.try_clone().unwrap();
    let mut to = to.try_clone().unwrap();
    to.set_nodelay(true).ok();
    thread::spawn(move || {
        copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Both).ok();
    });
}
