//! Divides stale work among tasks that share only the cache folder. It knows no scheduler.
//!
//! Work goes out in waves. Within a wave no task needs another's results; what does waits for the next.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::engine::{CODE_DIGEST, Graph, Node, Observer, Outcome, Policy, Run};
use crate::error::{At, Result, bail, ensure};
use crate::manifest::{Manifest, yaml};
use crate::store::{Store, list};

const FORMAT: u32 = 1;
const ORDERS: &str = "wave.json";
/// How long a file may take to show on another host: twice the longest that NFS caches a listing by default.
const PATIENCE: Duration = Duration::from_secs(120);

/// The errors of failed nodes, which the cache never holds.
pub(crate) type Failures = HashMap<usize, String>;

/// What the tasks of one wave read.
#[derive(Serialize, Deserialize)]
struct Orders {
    format: u32,
    code: String,
    /// Of the code, the manifest and the input files.
    study: String,
    manifest_path: PathBuf,
    manifest: String,
    needed: Vec<bool>,
    failures: Failures,
    tasks: Vec<Vec<usize>>,
}

/// What is to be computed.
#[derive(Clone, Copy)]
pub(crate) struct Study<'a> {
    pub manifest: &'a Manifest,
    pub graph: &'a Graph,
    pub needed: &'a [bool],
}

/// One run's work, with a folder in the cache that lasts until all of it is done.
pub(crate) struct Campaign<'a> {
    pub study: Study<'a>,
    store: &'a Store,
    pub folder: PathBuf,
}

pub(crate) struct Wave {
    pub folder: PathBuf,
    /// Each task's nodes.
    pub tasks: Vec<Vec<usize>>,
}

/// Tries until there is an answer, or until a file that is late would have shown.
pub(super) fn patiently<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<Option<T>> {
    let began = Instant::now();
    loop {
        match attempt()? {
            None if began.elapsed() < PATIENCE => std::thread::sleep(
                (began.elapsed() / 4).clamp(Duration::from_millis(100), Duration::from_secs(5)),
            ),
            answer => return Ok(answer),
        }
    }
}

impl Study<'_> {
    /// Of the code, the manifest and the input files.
    fn digest(self) -> String {
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{:?}{}", self.needed, self.manifest.document).as_bytes());
        for variant in self
            .graph
            .stages
            .iter()
            .flat_map(|stage| &stage.variants.members)
        {
            hasher.update(variant.digest.as_bytes());
        }
        hasher.finalize().to_hex()[..24].to_owned()
    }
}

fn report_path(wave: &Path, task: usize) -> PathBuf {
    wave.join(format!("{task}.done"))
}

pub(super) fn is_pending(node: Node) -> bool {
    matches!(node.outcome(), Outcome::Stale)
}

impl<'a> Campaign<'a> {
    pub fn new(study: Study<'a>, store: &'a Store, cache: &Path) -> Result<Self> {
        ensure!(
            study.manifest.tables.is_empty(),
            "workers cannot read a table in memory; save it to a file that they can reach"
        );
        let jobs = cache.canonicalize().at(cache.display())?.join("jobs");
        Ok(Campaign {
            folder: jobs.join(study.digest()),
            study,
            store,
        })
    }

    /// What the tasks of all waves so far have reported.
    pub fn failures(&self) -> Failures {
        let reports = list(&self.folder)
            .into_iter()
            .flat_map(|wave| list(&wave))
            .filter(|path| path.extension().is_some_and(|end| end == "done"));
        reports
            .filter_map(|path| serde_json::from_slice::<Failures>(&std::fs::read(path).ok()?).ok())
            .flatten()
            .collect()
    }

    /// The state of every node now.
    pub fn survey(&self) -> Result<Run<'a>> {
        let failures = self.failures();
        self.store.refresh();
        let policy = Policy {
            stages: self.study.needed,
            computes: &|_| false,
            failures: &failures,
        };
        Run::execute(self.study.graph, self.store, &policy)
    }

    pub fn pending<'r>(&self, run: &'r Run) -> impl Iterator<Item = Node<'r>> {
        (0..self.study.needed.len())
            .filter(|&stage| self.study.needed[stage])
            .flat_map(|stage| run.nodes(stage))
            .filter(|node| is_pending(*node))
    }

    /// Writes the orders of the next wave, or removes the campaign's folder if nothing is left.
    pub fn next_wave(&self, run: &Run, shards: usize) -> Result<Option<Wave>> {
        let tasks = divide(run, self.pending(run).collect(), shards);
        if tasks.is_empty() {
            _ = std::fs::remove_dir_all(&self.folder);
            return Ok(None);
        }
        let manifest = self.study.manifest;
        let orders = Orders {
            format: FORMAT,
            code: CODE_DIGEST.into(),
            study: self.study.digest(),
            manifest_path: std::path::absolute(manifest.path()).at(manifest.path().display())?,
            manifest: yaml::to_text(&manifest.document),
            needed: self.study.needed.to_vec(),
            failures: self.failures(),
            tasks,
        };
        let folder = self.folder.join(format!(
            "wave-{}-{}",
            chrono::Utc::now().timestamp_micros(),
            std::process::id()
        ));
        std::fs::create_dir_all(&folder).at(folder.display())?;
        crate::io::write_bytes(
            &folder.join(ORDERS),
            &serde_json::to_vec(&orders).at(ORDERS)?,
        )?;
        Ok(Some(Wave {
            folder,
            tasks: orders.tasks,
        }))
    }
}

/// Nodes that are ready go round the tasks. A node follows its stale parents if they share a task,
/// unless its stage fans out from too few of them to keep every task busy.
fn divide(run: &Run, pending: Vec<Node>, shards: usize) -> Vec<Vec<usize>> {
    let mut widths = vec![0; run.graph.stages.len()];
    for node in &pending {
        widths[run.graph.stage_of(node.id())] += 1;
    }
    // The task of each node, unless it waits for a later wave.
    let mut owners: Vec<Option<usize>> = vec![None; run.graph.node_count()];
    // The tasks of the nodes that are ready, by key, so that twins share one.
    let mut ready = HashMap::new();
    let mut tasks = vec![Vec::new(); shards];
    for node in pending {
        let wanted_width = widths[run.graph.stage_of(node.id())].min(shards);
        let stale = node.parents().filter(|(_, parent)| is_pending(*parent));
        let mut theirs = stale.map(|(edge, parent)| {
            owners[parent.id()].filter(|_| widths[edge.stage] >= wanted_width)
        });
        let owner = match theirs.next() {
            Some(first) => first.filter(|_| theirs.all(|other| other == first)),
            None => {
                let turn = ready.len() % shards;
                Some(*ready.entry(node.key()).or_insert(turn))
            }
        };
        drop(theirs);
        owners[node.id()] = owner;
        if let Some(owner) = owner {
            tasks[owner].push(node.id());
        }
    }
    tasks.retain(|nodes| !nodes.is_empty());
    tasks
}

/// One task of a wave, as the worker that is to compute it finds it.
pub(crate) struct Assignment {
    wave: PathBuf,
    task: usize,
    orders: Orders,
}

impl Assignment {
    pub fn open(wave: &Path, task: usize) -> Result<Assignment> {
        let unreachable = format!("this host cannot reach {}", wave.display());
        let wave = wave.canonicalize().at(unreachable)?;
        let path = wave.join(ORDERS);
        patiently(|| Ok(path.exists().then_some(())))?;
        let bytes = std::fs::read(&path).at(path.display())?;
        let orders: Orders = serde_json::from_slice(&bytes).at(path.display())?;
        ensure!(
            orders.format == FORMAT && orders.code == CODE_DIGEST,
            Format: "this koopflow has the code digest {CODE_DIGEST}, and the work needs {}; install one build on all hosts",
            orders.code
        );
        ensure!(
            task < orders.tasks.len(),
            "the wave has the tasks 0 to {}, and no task {task}",
            orders.tasks.len().saturating_sub(1)
        );
        Ok(Assignment { wave, task, orders })
    }

    pub fn manifest(&self) -> Result<Manifest> {
        Manifest::parse(&self.orders.manifest, &self.orders.manifest_path)
    }

    /// Computes its nodes of `graph`. A failed node is reported, and is no error of the task.
    pub fn work(&self, manifest: &Manifest, graph: &Graph, observer: &dyn Observer) -> Result<()> {
        let needed = &self.orders.needed;
        ensure!(
            Study { manifest, graph, needed }.digest() == self.orders.study,
            Data: "an input file is not what it was when the work was submitted"
        );
        // A wave's folder is `<cache>/jobs/<study>/<wave>`.
        let cache = self.wave.ancestors().nth(3).unwrap_or(&self.wave);
        let store = Arc::new(Store::open(&[cache]));
        let own = &self.orders.tasks[self.task];
        let stopping = store.clone();
        observer.started(own.len(), Arc::new(move || _ = stopping.flush()));
        let policy = Policy {
            stages: needed,
            computes: &|id| own.binary_search(&id).is_ok(),
            failures: &self.orders.failures,
        };
        let failures = patiently(|| {
            store.refresh();
            let run = store.flushing(|| Run::execute(graph, &store, &policy))?;
            let mut failures = Failures::new();
            for &id in own {
                match run.node(id).outcome() {
                    Outcome::Stale => return Ok(None),
                    Outcome::Failed(error) => _ = failures.insert(id, error.clone()),
                    _ => {}
                }
            }
            Ok(Some(failures))
        })?;
        let Some(failures) = failures else {
            bail!(Io: "the results of the wave before never showed on this host")
        };
        let report = serde_json::to_vec(&failures).at("reporting")?;
        crate::io::write_bytes(&report_path(&self.wave, self.task), &report)
    }
}
