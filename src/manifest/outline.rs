//! A manifest's top-level keys, and its stages with their kinds, edges and order.

use petgraph::algo::{tarjan_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use serde_json::Value;

use super::{Fault, Kind, Port, label_of};
use crate::error::{Result, bail, ensure, unknown};

const MAX_STAGES: usize = 2000;

/// A stage as written, with its edges resolved to positions.
pub(super) struct Declared<'a> {
    pub name: &'a str,
    pub written: &'a Value,
    pub kind: Option<&'static Kind>,
    pub inputs: Vec<(&'static Port, usize)>,
    /// Whether its kind and edges are in order.
    pub sound: bool,
}

pub(super) fn top_level_faults(document: &Value) -> Vec<Fault> {
    const KEYS: [&str; 4] = ["version", "sweep", "exclude", "stages"];
    let Some(map) = document.as_object() else {
        return vec![Fault::new(
            &[],
            "a manifest is a mapping with `version: 1` and `stages`",
        )];
    };
    let mut faults = Vec::new();
    for key in map.keys() {
        // Keys that start with `x-` are free, as a place for anchors.
        if !KEYS.contains(&key.as_str()) && !key.starts_with("x-") {
            faults.push(Fault::new(&[key], unknown("key", key, KEYS)));
        }
    }
    let mut require = |key: &str, holds: bool, message: &str| {
        if !holds {
            faults.push(Fault::new(&[key], message));
        }
    };
    let [version, sweep, exclude, stages] = KEYS.map(|key| &document[key]);
    require("version", *version == 1, "this release reads `version: 1`");
    let has_few_axes = sweep.as_object().is_some_and(|axes| axes.len() <= 64);
    require(
        "sweep",
        sweep.is_null() || has_few_axes,
        "expected a mapping of up to 64 axes",
    );
    let has_few_cases = exclude
        .as_array()
        .is_some_and(|cases| cases.len() <= 10_000);
    require(
        "exclude",
        exclude.is_null() || has_few_cases,
        "expected a list of up to 10,000 partial cases",
    );
    let count = stages.as_object().map_or(0, |stages| stages.len());
    require(
        "stages",
        (1..=MAX_STAGES).contains(&count),
        "expected a mapping of 1 to 2,000 stages",
    );
    faults
}

pub(super) fn stages<'a>(
    document: &'a Value,
    kinds: &'static [Kind],
    faults: &mut Vec<Fault>,
) -> Vec<Declared<'a>> {
    let written = document["stages"]
        .as_object()
        .into_iter()
        .flatten()
        .take(MAX_STAGES);
    let names: Vec<&String> = written.clone().map(|(name, _)| name).collect();
    let mut stages = Vec::new();
    for (name, written) in written {
        let mut own = Vec::new();
        if let Err(cause) = check_name(name, &names) {
            own.push(Fault::new(&[], cause));
        }
        let kind = kind_of(written, kinds, &mut own);
        let mut inputs = Vec::new();
        for port in kind.map_or(&[][..], |kind| kind.ports) {
            let parents = parents_of(port, &written[port.name], &names, &mut own);
            inputs.extend(parents.into_iter().map(|parent| (port, parent)));
        }
        stages.push(Declared {
            name,
            written,
            kind,
            inputs,
            sound: own.is_empty(),
        });
        faults.extend(
            own.into_iter()
                .map(|fault| fault.under(name).under("stages")),
        );
    }
    stages
}

/// A stage's name becomes a file name, also where letter case does not count.
fn check_name(name: &str, names: &[&String]) -> Result<()> {
    let plain = !name.is_empty()
        && name.len() <= 120
        && !name.starts_with('.')
        && !name.contains(|c: char| c.is_control() || "/\\".contains(c));
    ensure!(
        plain,
        "a stage's name has 1 to 120 bytes, no slash or control character, and no dot at the start"
    );
    ensure!(
        !name.eq_ignore_ascii_case("provenance"),
        "the name `provenance` is taken by the provenance table"
    );
    if let Some(other) = names
        .iter()
        .find(|other| **other != name && other.eq_ignore_ascii_case(name))
    {
        bail!("its name differs from `{other}` only in letter case");
    }
    Ok(())
}

fn kind_of(
    written: &Value,
    kinds: &'static [Kind],
    faults: &mut Vec<Fault>,
) -> Option<&'static Kind> {
    let Some(given) = written.get("kind") else {
        faults.push(Fault::new(&[], "a stage is a mapping with a `kind`"));
        return None;
    };
    let kind = kinds.iter().find(|kind| *given == kind.traits.name);
    if kind.is_none() {
        let names = kinds.iter().map(|kind| kind.traits.name);
        faults.push(Fault::new(
            &["kind"],
            unknown("kind", &label_of(given), names),
        ));
    }
    kind
}

/// The positions among `names` of the stages that are `written` for a port.
fn parents_of(
    port: &Port,
    written: &Value,
    names: &[&String],
    faults: &mut Vec<Fault>,
) -> Vec<usize> {
    let mut fault = |cause: &str| faults.push(Fault::new(&[port.name], cause));
    let named = match written {
        Value::Null => &[][..],
        Value::Array(several) => several,
        one => std::slice::from_ref(one),
    };
    if named.is_empty() && port.required {
        let meaning = port.meaning.trim_end_matches('.').to_lowercase();
        fault(&format!("this key is required: {meaning}"));
    } else if named.len() > 1 && !port.many {
        fault("expected the name of one stage");
    }
    let mut parents = Vec::new();
    for parent in named.iter().map(label_of) {
        match names.iter().position(|name| **name == parent) {
            Some(position) => parents.push(position),
            None if parent.contains('$') => {
                fault("an edge cannot be swept; sweep the parameters of the stage it names")
            }
            None => fault(unknown("stage", &parent, names).message()),
        }
    }
    parents
}

/// An arrow from each stage to each of its parents.
fn dependencies(stages: &[Declared]) -> DiGraph<(), ()> {
    let mut graph = DiGraph::new();
    let nodes: Vec<NodeIndex> = stages.iter().map(|_| graph.add_node(())).collect();
    for (child, stage) in stages.iter().enumerate() {
        for &(_, parent) in &stage.inputs {
            graph.add_edge(nodes[child], nodes[parent], ());
        }
    }
    graph
}

/// Reports the stages on a cycle, and cuts them loose.
fn cut_cycles(stages: &mut [Declared], faults: &mut Vec<Fault>) {
    let graph = dependencies(stages);
    for mut set in tarjan_scc(&graph) {
        if set.len() == 1 && !graph.contains_edge(set[0], set[0]) {
            continue;
        }
        set.sort();
        let names: Vec<&str> = set.iter().map(|stage| stages[stage.index()].name).collect();
        let message = format!("these stages form a cycle: {}", names.join(", "));
        faults.push(Fault::new(&["stages", names[0]], message));
        for stage in set {
            stages[stage.index()].inputs.clear();
            stages[stage.index()].sound = false;
        }
    }
}

/// Parents before children, and otherwise as written.
pub(super) fn order(stages: &mut [Declared], faults: &mut Vec<Fault>) -> Vec<usize> {
    cut_cycles(stages, faults);
    // A stage stands as late as its latest ancestor, and so many steps after it.
    let mut ranks: Vec<(usize, usize)> = (0..stages.len()).map(|i| (i, 0)).collect();
    let children_first = toposort(&dependencies(stages), None).unwrap_or_default();
    for child in children_first.into_iter().rev().map(NodeIndex::index) {
        for &(_, parent) in &stages[child].inputs {
            let (latest, steps) = ranks[parent];
            ranks[child] = ranks[child].max((latest, steps + 1));
        }
    }
    let mut order: Vec<usize> = (0..stages.len()).collect();
    order.sort_by_key(|&i| ranks[i]);
    order
}
