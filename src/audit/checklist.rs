//! What an audit reports.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;

use crate::engine::Node;

/// Faults listed for one requirement; the rest are counted.
const LISTED: usize = 10;

/// How a requirement fared.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// It holds.
    Pass,
    /// It does not.
    Fail,
    /// It could not be checked in full, which is no pass.
    Unchecked,
}

/// One line of the checklist.
#[derive(Debug, Clone, Serialize)]
pub struct Check {
    /// Its name.
    pub requirement: &'static str,
    /// How it fared.
    pub status: Status,
    /// What was checked.
    pub summary: String,
    /// What is wrong, each with its node or file.
    pub faults: Vec<String>,
    /// What else a reader should know, such as why an earlier release gave other figures.
    pub notes: Vec<String>,
}

/// The checklist.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Audit {
    /// Whether every check passed.
    pub passed: bool,
    /// The checks.
    pub checks: Vec<Check>,
    /// What the results show and no check vouches for.
    pub not_checked: Vec<String>,
}

impl Check {
    pub(super) fn new(
        requirement: &'static str,
        summary: impl Into<String>,
        faults: Faults,
    ) -> Check {
        let Found { first, count } = faults
            .0
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let mut faults: Vec<String> = first.into_iter().map(|fault| fault.text).collect();
        if count > faults.len() {
            faults.push(format!("and {} more", count - faults.len()));
        }
        Check {
            requirement,
            status: if count == 0 {
                Status::Pass
            } else {
                Status::Fail
            },
            summary: summary.into(),
            faults,
            notes: Vec::new(),
        }
    }

    /// For a check that needs the input files, of which so many are `absent`.
    pub(super) fn lacking(mut self, absent: usize) -> Check {
        if absent > 0 && self.status == Status::Pass {
            self.status = Status::Unchecked;
            self.faults
                .push(format!("it needs {absent} absent input file(s)"));
        }
        self
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fault {
    pub node: Option<usize>,
    pub text: String,
}

#[derive(Default)]
struct Found {
    /// In the order of the nodes, so that threads do not change which are listed.
    first: BTreeSet<Fault>,
    count: usize,
}

/// Gathers the faults of one requirement from many threads, and keeps only the first few.
#[derive(Default)]
pub(super) struct Faults(Mutex<Found>);

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Faults {
    pub fn add(&self, text: impl Into<String>) {
        self.insert(None, text.into());
    }

    pub fn of(&self, node: Node, cause: impl Display) {
        self.insert(Some(node.id()), format!("{}: {cause}", node.name()));
    }

    fn insert(&self, node: Option<usize>, text: String) {
        let mut found = lock(&self.0);
        if found.first.insert(Fault { node, text }) {
            found.count += 1;
        }
        if found.first.len() > LISTED {
            found.first.pop_last();
        }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).count == 0
    }

    pub fn listed(&self) -> Vec<Fault> {
        lock(&self.0).first.iter().cloned().collect()
    }
}

/// The first few of some names.
pub(super) fn names<S: AsRef<str>>(all: impl IntoIterator<Item = S>) -> String {
    let mut all: Vec<String> = all
        .into_iter()
        .map(|name| name.as_ref().to_owned())
        .collect();
    if all.len() > LISTED {
        let rest = all.split_off(LISTED);
        all.push(format!("and {} more", rest.len()));
    }
    all.join(", ")
}
