//! `provenance.parquet`: a row for every node.

use serde_json::{Map, Value};

use super::description::FileInfo;
use crate::engine::{CODE_DIGEST, Machine, Node, Reads};
use crate::table::{Cell, record};

record! {
    /// Where one node came from.
    pub struct Provenance {
        /// Its stage.
        stage: String,
        /// The stage's kind.
        kind: String,
        /// Its axes and their values, as JSON.
        case: String,
        /// Its key.
        node: String,
        /// `ok`, `failed` or `skipped`.
        status: String,
        /// Why it is not `ok`.
        error: Option<String>,
        /// Its canonical parameters, as JSON.
        parameters: String,
        /// Its seed's words, if its kind takes one.
        seed: Option<Vec<String>>,
        /// What it uses data for: built, selected, fitted, evaluated and so on.
        role: String,
        /// The edge to each parent; of over 1,024 on one edge, to the first 1,024 and a chosen one.
        edges: Vec<String>,
        /// Each parent's key.
        parents: Vec<String>,
        /// The hash of what it read from each; empty if that parent failed.
        inputs: Vec<String>,
        /// Its input files and their hashes, as JSON.
        files: Option<String>,
        /// The hash of its artifact.
        output: Option<String>,
        /// The hash of its rows.
        table: Option<String>,
        /// The digest of the code that computed it.
        code: String,
        /// The host that computed it.
        host: String,
        /// The scheduler's job, if any.
        job: Option<String>,
        /// That host's instruction set.
        cpu: String,
        /// When it finished, in seconds since 1970.
        finished: Option<usize>,
        /// How long it took.
        seconds: Option<f64>,
    }
}

pub(crate) fn json_of(cell: &Cell) -> Value {
    match cell {
        Cell::Flag(flag) => (*flag).into(),
        Cell::Whole(whole) => (*whole).into(),
        Cell::Real(real) => (*real).into(),
        Cell::Null => Value::Null,
        Cell::Text(text) => text.as_str().into(),
        Cell::Reals(values) => values.clone().into(),
        Cell::Texts(texts) => texts.clone().into(),
        Cell::Rows(rows) => rows.clone().into(),
    }
}

pub(crate) fn case_of(node: Node) -> String {
    Value::from(
        node.labels()
            .map(|(axis, label)| (axis.to_owned(), json_of(label)))
            .collect::<Map<_, _>>(),
    )
    .to_string()
}

pub(crate) fn files_of(node: Node) -> Option<String> {
    let files: Vec<FileInfo> = node.files().all().map(FileInfo::of).collect();
    if files.is_empty() {
        None
    } else {
        serde_json::to_string(&files).ok()
    }
}

pub(crate) fn hex(hash: Option<blake3::Hash>) -> String {
    hash.map_or(String::new(), |hash| hash.to_hex().as_str().to_owned())
}

impl Provenance {
    pub(crate) fn of(node: Node, here: &Machine) -> Provenance {
        let traits = node.stage.traits;
        let execution = node.execution();
        let Machine { host, job, cpu } = execution.as_ref().map_or(here, |done| &done.machine);
        let hash = |reads| node.is_done().then(|| hex(node.hash(reads)));
        Provenance {
            stage: node.stage.name.clone(),
            kind: traits.name.into(),
            case: case_of(node),
            node: hex(node.key()),
            status: node.outcome().status().into(),
            error: node.outcome().error().map(String::from),
            parameters: node.variant().parameters.clone(),
            seed: traits.seeded.then(|| node.seed().0.clone()),
            role: traits.role.into(),
            edges: node
                .listed_parents()
                .map(|(edge, _)| edge.name.into())
                .collect(),
            parents: node
                .listed_parents()
                .map(|(_, parent)| hex(parent.key()))
                .collect(),
            inputs: node
                .listed_parents()
                .map(|(edge, parent)| hex(parent.hash(edge.reads)))
                .collect(),
            files: files_of(node),
            output: hash(Reads::Artifact),
            table: hash(Reads::Table),
            code: CODE_DIGEST.into(),
            host: host.into(),
            job: Some(job).filter(|job| !job.is_empty()).map(String::from),
            cpu: cpu.into(),
            finished: execution.as_ref().map(|done| done.finished as usize),
            seconds: execution.as_ref().map(|done| done.seconds.into()),
        }
    }
}
