//! Whether data that judged a model also had a part in it.

use rayon::prelude::*;

use super::checklist::{Check, Faults};
use super::records::Records;
use crate::engine::{Node, Outcome, Run};
use crate::results::{DESCRIPTION, Results};
use crate::stages::{CertifyRisk, check_independence, data_of, on_training_data};

fn check_certificate(node: Node, faults: &Faults) {
    if node.task::<CertifyRisk>().is_none() || !node.is_done() {
        return;
    }
    // A trusted cache may have spared the stage its own look.
    if let Err(cause) = data_of(node, "data").and_then(|data| check_independence(node, &data)) {
        faults.of(node, cause);
    }
}

pub(super) fn check(results: &Results, records: &Records, run: &Run) -> Check {
    let faults = Faults::default();
    let mut notes = Vec::new();
    let mut derived = on_training_data(run);
    for (position, recorded) in records.stages().zip(&results.description.stages) {
        let nodes = run.graph.stages[position].nodes();
        nodes
            .into_par_iter()
            .for_each(|id| check_certificate(run.node(id), &faults));

        let mut stage = recorded.clone();
        stage.on_training_data = derived[position].take();
        let label = stage.training_label(None);
        if !label.is_empty() {
            notes.push(format!(
                "{}: its figures are not held out{label}",
                stage.name
            ));
        }
        let is_replayed = !run
            .nodes(position)
            .any(|node| matches!(node.outcome(), Outcome::Stale));
        let is_unlabelled =
            recorded.on_training_data.is_none() && super::releases::is_first(results);
        if is_replayed && !is_unlabelled && stage != *recorded {
            let name = &stage.name;
            faults.add(format!(
                "{name}: {DESCRIPTION} misstates which scores are on training data"
            ));
        }
    }
    let summary = "no episode behind a risk certificate had a part in its subject";
    Check {
        notes,
        ..Check::new("Separate roles", summary, faults)
    }
}
