//! A real PostgreSQL, and a client that records each commit that it is told has succeeded.

use std::{
    collections::BTreeSet,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use super::{BLUE, Clusters, GREEN, OnNodes, Ran, eventually, text};

/// It meets the `restricted` Pod Security Standard. PostgreSQL takes INT, and not TERM, to mean "close all sessions".
pub const DATABASE: &str = r#"
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      securityContext:
        {runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: postgres
          image: postgres:1
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          env: [{name: PGDATA, value: /data/pg}]
          command:
            - sh
            - -ec
            - |
              if [ ! -d $PGDATA ]; then
                initdb --no-sync
                echo 'host all all all trust' >>$PGDATA/pg_hba.conf
                echo 'create table commits (id bigint primary key)' | postgres --single postgres
              fi
              chmod 700 $PGDATA
              postgres -c 'listen_addresses=*' -c unix_socket_directories=/tmp &
              trap 'sleep 1; kill -INT $!; wait; exit' TERM
              wait
          readinessProbe: {exec: {command: [pg_isready, -h, /tmp]}, periodSeconds: 1}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 300Mi}}}
"#;

/// It writes to whichever side will have it, whether or not that is Ready. So if both ever took writes, some are lost.
pub struct Client {
    shared: Arc<Shared>,
    threads: Vec<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    next: AtomicU64,
    acknowledged: Mutex<Vec<(&'static str, u64)>>,
    is_over: AtomicBool,
}

fn psql(clusters: &Clusters, cluster: &str, namespace: &str) -> Option<Command> {
    let pod = clusters.get(cluster, "Pod", namespace, "db-0").filter(|pod| pod["status"]["phase"] == "Running")?;
    let host = text(&pod["status"]["podIP"]);
    let mut psql = Command::new("psql");
    psql.args(["--no-psqlrc", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"]);
    psql.arg(format!("host={host} user=postgres connect_timeout=2 tcp_user_timeout=2000"));
    Some(psql)
}

impl Shared {
    /// Returns when the session breaks.
    fn write_with(&self, mut psql: Command, cluster: &'static str) {
        let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut input = psql.stdin.take().unwrap();
        let mut answers = BufReader::new(psql.stdout.take().unwrap()).lines();
        while !self.is_over.load(Ordering::Relaxed) {
            let id = self.next.fetch_add(1, Ordering::Relaxed);
            writeln!(input, "insert into commits values ({id});").ok();
            match answers.next() {
                Some(Ok(answer)) if answer == "INSERT 0 1" => self.acknowledged.lock().unwrap().push((cluster, id)),
                _ => break,
            }
            thread::sleep(Duration::from_millis(10));
        }
        drop(input);
        psql.wait().unwrap();
    }
}

impl Client {
    pub fn start(story: &OnNodes) -> Self {
        let shared = Arc::<Shared>::default();
        let for_side = |cluster: &'static str| {
            let shared = shared.clone();
            let clusters = story.clusters;
            let namespace = story.ns.clone();
            thread::spawn(move || {
                while !shared.is_over.load(Ordering::Relaxed) {
                    if let Some(psql) = psql(clusters, cluster, &namespace) {
                        shared.write_with(psql, cluster);
                    }
                    thread::sleep(Duration::from_millis(200));
                }
            })
        };
        Self { threads: [BLUE, GREEN].map(for_side).into(), shared }
    }

    /// Waits for more commits on `cluster`, and checks that it has every one that either side has acknowledged.
    #[track_caller]
    pub fn finds_every_commit_on(&self, story: &OnNodes, cluster: &str) {
        let so_far = || self.shared.acknowledged.lock().unwrap().clone();
        let before = so_far().len();
        eventually(&format!("{cluster} takes commits"), || {
            so_far()[before..].iter().filter(|(side, _)| *side == cluster).count() >= 20
        });
        let acknowledged = so_far();
        let mut psql = psql(story.clusters, cluster, &story.ns).unwrap();
        let found = Ran::of(psql.args(["--command", "select id from commits"])).exits(0).out;
        let found: BTreeSet<u64> = found.lines().map(|id| id.parse().unwrap()).collect();
        let lost: Vec<_> = acknowledged.iter().filter(|(_, id)| !found.contains(id)).collect();
        assert!(lost.is_empty(), "{cluster} lacks {} of {} commits: {lost:?}", lost.len(), acknowledged.len());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Ordering::Relaxed);
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
