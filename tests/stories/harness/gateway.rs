//! A real Traefik in front of real pods on blue and green, and a client that keeps asking it.
//!
//! Traefik runs as a process on the lab's network and reads the Gateway API from blue. It reaches each side as an edge
//! would: at a node port, through a Service with no selector.

use std::{
    env, fs,
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use serde_json::json;

use super::{BLUE, GREEN, MANIFESTS, OnNodes, Running, eventually, join, object, workload};

const GROUP: &str = "gateway.networking.k8s.io";
const NODES: [(&str, &str); 2] = [(BLUE, "10.200.0.11"), (GREEN, "10.200.0.21")];

/// `/` gives the name of the pod's side, which the first two numbers of its address tell. `/metrics` counts errors.
/// In a pod that is `BROKEN`, `/` answers 500, though the pod is Ready.
const SERVER: &str = r#"mkdir -p /www/cgi-bin; cd /www; touch ready errors
case $(ip -o -4 address show eth0) in *" 10.201."*) side=blue;; *) side=green;; esac
if [ -z "$BROKEN" ]; then printf $side >index.html; fi
cat >cgi-bin/index.cgi <<END
#!/bin/sh
echo >>/www/errors; printf 'HTTP/1.0 500 Broken\r\n\r\n$side'
END
cat >cgi-bin/metrics <<'END'
#!/bin/sh
printf 'Content-Type: text/plain; version=0.0.4\r\n\r\nhttp_errors_total %s\n' $(wc -l </www/errors)
END
chmod +x cgi-bin/*; trap exit TERM; httpd -f -p 80 & wait"#;

/// For a target's `patches`.
pub const BROKEN: &str = "{target: {kind: Deployment, name: web}, patch: \
    '[{op: add, path: /spec/template/spec/containers/0/env, value: [{name: BROKEN, value: \"1\"}]}]'}";

/// One of the programs that `.ci/run` installs for the real nodes.
pub fn lab_program(name: &str) -> PathBuf {
    let folders = ["HOMEWARD_TEST_NODE_PROGRAMS", "PATH"].map(|variable| env::var_os(variable).unwrap_or_default());
    let found = folders.iter().flat_map(env::split_paths).map(|folder| folder.join(name)).find(|file| file.exists());
    found.unwrap_or_else(|| panic!("{name} is not installed; docs/testing.md says what the real nodes need"))
}

fn shop(node_port: u16) -> String {
    let probe = "readinessProbe: {httpGet: {path: /ready, port: 80}, periodSeconds: 1}";
    let container = format!("name: app, command: [sh, -c, {}], {probe},", json!(SERVER));
    let deployment = workload("Deployment", "web", "app:1", "replicas: 2", "").replace("name: app,", &container);
    let ports = format!("ports: [{{port: 80, nodePort: {node_port}}}]");
    join(&[
        &deployment,
        &object("v1", "Service", "web", &format!("spec: {{type: NodePort, selector: {{app: web}}, {ports}}}")),
    ])
}

/// The test's definitions have no schema, so what the real ones fill in is written out.
fn edge(port: u16, node_port: u16) -> String {
    let of_the_api =
        |kind, name, spec: String| object(&format!("{GROUP}/v1"), kind, name, &format!("spec: {{{spec}}}"));
    let listener =
        format!("{{name: web, protocol: HTTP, port: {port}, allowedRoutes: {{namespaces: {{from: Same}}}}}}");
    let backend = |side, weight| format!("{{group: '', kind: Service, name: shop-{side}, port: 80, weight: {weight}}}");
    let rule = format!(
        "{{matches: [{{path: {{type: PathPrefix, value: /}}}}], backendRefs: [{}, {}]}}",
        backend(BLUE, 1),
        backend(GREEN, 0)
    );
    let parent = format!("{{group: {GROUP}, kind: Gateway, name: public}}");
    let mut objects = vec![
        of_the_api("Gateway", "public", format!("gatewayClassName: NS, listeners: [{listener}]")),
        of_the_api("HTTPRoute", "shop", format!("parentRefs: [{parent}], rules: [{rule}]")),
    ];
    for (side, address) in NODES {
        let name = format!("shop-{side}");
        objects.push(object("v1", "Service", &name, "spec: {ports: [{name: http, port: 80}]}"));
        let endpoints = format!("endpoints: [{{addresses: [{address}], conditions: {{ready: true}}}}]");
        let body = format!("addressType: IPv4\n{endpoints}\nports: [{{name: http, port: {node_port}}}]");
        let slice = object("discovery.k8s.io/v1", "EndpointSlice", &name, &body);
        objects.push(super::with(&format!("labels: {{kubernetes.io/service-name: {name}}}"), &slice));
    }
    objects.join("\n---\n")
}

pub struct Gateway {
    address: SocketAddr,
    _traefik: Running,
}

impl Gateway {
    /// The shop runs on blue, its manifests are in Git, and the route on blue gives it all the traffic.
    pub fn in_front_of_the_shop(story: &OnNodes) -> Self {
        for kind in ["GatewayClass", "Gateway", "HTTPRoute", "GRPCRoute", "TLSRoute", "BackendTLSPolicy"] {
            story.tools_kind(&[BLUE], kind, "v1", GROUP);
        }
        story.tools_kind(&[BLUE], "ReferenceGrant", "v1beta1", GROUP);
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let node_port = fastrand::u16(30_000..32_000);
        let class = "spec: {controllerName: traefik.io/gateway-controller}";
        story.install(BLUE, &object(&format!("{GROUP}/v1"), "GatewayClass", "NS", class));
        story.create(BLUE, &join(&[&shop(node_port), &edge(address.port(), node_port)]));
        story.create(GREEN, "");
        story.repo.commit(&[(MANIFESTS, &shop(node_port))]);

        let mut kubeconfig = story.kubeconfig();
        kubeconfig["current-context"] = json!(BLUE);
        let mut traefik = Command::new(lab_program("traefik"));
        traefik.env("KUBECONFIG", story.file("traefik.kubeconfig", &kubeconfig.to_string())).args([
            format!("--entryPoints.web.address={address}"),
            format!("--providers.kubernetesGateway.namespaces={}", story.ns),
            "--global.checkNewVersion=false".into(),
        ]);
        let gateway = Self { address, _traefik: story.start(&mut traefik) };
        story.await_serving(BLUE, "web", 2);
        eventually("blue answers through the gateway", || gateway.ask() == Answer::From(BLUE));
        gateway
    }

    pub fn ask(&self) -> Answer {
        ask(self.address)
    }

    /// It asks again `pause` after each answer.
    pub fn steady_client(&self, pause: Duration) -> Client {
        let (answers, stop) = (Arc::<Mutex<Vec<Answer>>>::default(), Arc::<AtomicBool>::default());
        let (record, stopped, address) = (answers.clone(), stop.clone(), self.address);
        let thread = thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                let answer = ask(address);
                record.lock().unwrap().push(answer);
                thread::sleep(pause);
            }
        });
        Client { answers, stop, thread: Some(thread) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    From(&'static str),
    Failure(String),
}

/// One request on a connection of its own, with no second try.
fn ask(address: SocketAddr) -> Answer {
    let exchange = || -> std::io::Result<String> {
        let mut stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream.write_all(b"GET / HTTP/1.1\r\nHost: shop.example\r\nConnection: close\r\n\r\n")?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    };
    let answer = exchange().unwrap_or_else(|error| error.to_string());
    let side = [BLUE, GREEN].into_iter().find(|side| answer.starts_with("HTTP/1.1 200") && answer.ends_with(side));
    side.map_or_else(|| Answer::Failure(answer.lines().next().unwrap_or_default().into()), Answer::From)
}

pub struct Client {
    answers: Arc<Mutex<Vec<Answer>>>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Client {
    pub fn answers(&self) -> Vec<Answer> {
        self.answers.lock().unwrap().clone()
    }

    /// The next `count` answers.
    #[track_caller]
    pub fn next(&self, count: usize) -> Vec<Answer> {
        let so_far = || self.answers.lock().unwrap().len();
        let from = so_far();
        eventually(&format!("{count} more requests are answered"), || so_far() >= from + count);
        self.answers.lock().unwrap()[from..from + count].to_vec()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().ok();
    }
}

/// A real Prometheus on green, as the Service `prometheus`. It scrapes the shop there every second.
pub fn prometheus(story: &OnNodes) {
    story.load_image("prometheus:1", &fs::canonicalize(lab_program("prometheus")).unwrap());
    let node_port = &story.get(BLUE, "Service/web")["spec"]["ports"][0]["nodePort"];
    let targets = format!("[{{targets: ['{}:{node_port}']}}]", NODES[1].1);
    let scrape = format!("{{job_name: web, metrics_path: /cgi-bin/metrics, static_configs: {targets}}}");
    let settings = format!("{{global: {{scrape_interval: 1s}}, scrape_configs: [{scrape}]}}");
    let container = "name: app, args: [--config.file=/settings/all, --storage.tsdb.path=/tmp/data], \
                     readinessProbe: {httpGet: {path: /-/ready, port: 9090}, periodSeconds: 1}, \
                     volumeMounts: [{name: settings, mountPath: /settings}],";
    let deployment = workload("Deployment", "prometheus", "prometheus:1", "", super::MOUNTS_SETTINGS);
    let service = object("v1", "Service", "prometheus", "spec: {selector: {app: prometheus}, ports: [{port: 9090}]}");
    let settings = super::config_map("settings", &format!("all: {}", json!(settings)));
    story.create(GREEN, &join(&[&settings, &deployment.replace("name: app,", container), &service]));
    story.await_serving(GREEN, "prometheus", 1);
}
