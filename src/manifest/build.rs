//! Turns a manifest into a graph, collecting every fault on the way.

use std::collections::{BTreeSet, HashMap, HashSet};

use petgraph::algo::{tarjan_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use rayon::prelude::*;
use serde_json::Value;

use super::cases::{self, MAX_NODES};
use super::de::Bindings;
use super::kind::Prepared;
use super::sweep::Sweep;
use super::{Fault, Gather, Kind, Manifest, Port, Scope, label_of};
use crate::engine::{self, Cases, Edge, Family, Graph, Variant};
use crate::error::{Result, bail, ensure, unknown};
use crate::io::{InputFile, InputFiles};
use crate::param::{Files, Seed};

const MAX_STAGES: usize = 2000;

pub(crate) struct Options<'a> {
    pub kinds: &'static [Kind],
    /// Finds and hashes the files that a pattern names.
    pub resolve: &'a (dyn Fn(&Files) -> Result<Vec<InputFile>> + Sync),
    /// Whether to check files' headers, and whether even where that is slow.
    pub inspect: Option<bool>,
}

/// A stage as written, with its edges resolved to positions.
struct Declared<'a> {
    name: &'a str,
    written: &'a Value,
    kind: Option<&'static Kind>,
    inputs: Vec<(&'static Port, usize)>,
    /// Whether its kind and edges are in order.
    sound: bool,
}

pub(crate) fn build(manifest: &Manifest, options: &Options) -> Result<Graph> {
    let (document, mut faults) = (&manifest.document, outline_faults(&manifest.document));
    let sweep = Sweep::read(document, &mut faults);
    let written: Vec<(&String, &Value)> = document["stages"]
        .as_object()
        .into_iter()
        .flatten()
        .take(MAX_STAGES)
        .collect();
    let names: Vec<&String> = written.iter().map(|(name, _)| *name).collect();
    let mut declared: Vec<Declared> = written
        .iter()
        .map(|(name, written)| declare(name, written, &names, options.kinds, &mut faults))
        .collect();

    let mut builder = Builder {
        sweep: &sweep,
        options,
        stages: Vec::new(),
        files: HashMap::new(),
    };
    let mut built: Vec<Option<usize>> = vec![None; declared.len()];
    for i in order(&mut declared, &mut faults) {
        let stage = &declared[i];
        let Some(kind) = stage.kind else { continue };
        let parents: Option<Vec<usize>> = stage
            .inputs
            .iter()
            .map(|(_, parent)| built[*parent])
            .collect();
        match builder.stage(stage, kind, parents.filter(|_| stage.sound)) {
            Ok(stage) => {
                built[i] = Some(builder.stages.len());
                builder.stages.push(stage);
            }
            Err(found) => faults.extend(
                found
                    .into_iter()
                    .map(|fault| fault.under(stage.name).under("stages")),
            ),
        }
    }
    if !faults.is_empty() {
        return Err(manifest.explain(&faults));
    }
    let stages = builder.stages;
    Ok(Graph {
        axes: sweep.axes,
        stages,
    })
}

fn outline_faults(document: &Value) -> Vec<Fault> {
    const KEYS: [&str; 4] = ["version", "sweep", "exclude", "stages"];
    let Some(keys) = document.as_object().map(|map| map.keys()) else {
        return vec![Fault::new(
            &[],
            "a manifest is a mapping with `version: 1` and `stages`",
        )];
    };
    // Keys that start with `x-` are free, as a place for anchors.
    let strays = keys.filter(|key| !KEYS.contains(&key.as_str()) && !key.starts_with("x-"));
    let stages = document["stages"]
        .as_object()
        .map_or(0, |stages| stages.len());
    let rules = [
        (
            "version",
            document["version"] == 1,
            "this release reads `version: 1`",
        ),
        (
            "sweep",
            document["sweep"].is_null()
                || document["sweep"]
                    .as_object()
                    .is_some_and(|axes| axes.len() <= 64),
            "expected a mapping of up to 64 axes",
        ),
        (
            "exclude",
            document["exclude"].is_null()
                || document["exclude"]
                    .as_array()
                    .is_some_and(|cases| cases.len() <= 10_000),
            "expected a list of up to 10,000 partial cases",
        ),
        (
            "stages",
            (1..=MAX_STAGES).contains(&stages),
            "expected a mapping of 1 to 2,000 stages",
        ),
    ];
    let broken = rules
        .into_iter()
        .filter(|rule| !rule.1)
        .map(|(key, _, message)| Fault::new(&[key], message));
    strays
        .map(|key| Fault::new(&[key], unknown("key", key, KEYS)))
        .chain(broken)
        .collect()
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

fn declare<'a>(
    name: &'a str,
    written: &'a Value,
    names: &[&String],
    kinds: &'static [Kind],
    faults: &mut Vec<Fault>,
) -> Declared<'a> {
    let before = faults.len();
    let mut fault = |key: &[&str], cause: String| {
        faults.push(Fault::new(key, cause).under(name).under("stages"))
    };
    check_name(name, names).unwrap_or_else(|cause| fault(&[], cause.to_string()));
    let kind = kinds
        .iter()
        .find(|kind| written["kind"] == kind.traits.name);
    match written.get("kind") {
        None => fault(&[], "a stage is a mapping with a `kind`".into()),
        Some(given) if kind.is_none() => fault(
            &["kind"],
            unknown(
                "kind",
                &label_of(given),
                kinds.iter().map(|kind| kind.traits.name),
            )
            .to_string(),
        ),
        Some(_) => {}
    }
    let mut inputs = Vec::new();
    for port in kind.map_or(&[][..], |kind| kind.ports) {
        let named = match &written[port.name] {
            Value::Null => &[][..],
            Value::Array(several) => several,
            one => std::slice::from_ref(one),
        };
        if named.is_empty() && port.required {
            fault(
                &[port.name],
                format!(
                    "this key is required: {}",
                    port.meaning.to_lowercase().trim_end_matches('.')
                ),
            );
        } else if named.len() > 1 && !port.many {
            fault(&[port.name], "expected the name of one stage".into());
        }
        for parent in named.iter().map(label_of) {
            match names.iter().position(|name| **name == parent) {
                Some(position) => inputs.push((port, position)),
                None if parent.contains('$') => fault(
                    &[port.name],
                    "an edge cannot be swept; sweep the parameters of the stage it names".into(),
                ),
                None => fault(&[port.name], unknown("stage", &parent, names).to_string()),
            }
        }
    }
    Declared {
        name,
        written,
        kind,
        inputs,
        sound: faults.len() == before,
    }
}

/// Parents before children, and otherwise as written. Stages on a cycle are reported and cut loose.
fn order(declared: &mut [Declared], faults: &mut Vec<Fault>) -> Vec<usize> {
    let dependencies = |declared: &[Declared]| {
        let mut graph = DiGraph::<(), ()>::new();
        declared.iter().for_each(|_| _ = graph.add_node(()));
        for (child, stage) in declared.iter().enumerate() {
            graph.extend_with_edges(
                stage
                    .inputs
                    .iter()
                    .map(|(_, parent)| (child as u32, *parent as u32)),
            );
        }
        graph
    };
    let graph = dependencies(declared);
    for mut cycle in tarjan_scc(&graph)
        .into_iter()
        .filter(|set| set.len() > 1 || graph.contains_edge(set[0], set[0]))
    {
        cycle.sort();
        let names: Vec<&str> = cycle
            .iter()
            .map(|stage| declared[stage.index()].name)
            .collect();
        faults.push(Fault::new(
            &["stages", names[0]],
            format!("these stages form a cycle: {}", names.join(", ")),
        ));
        cycle.iter().for_each(|stage| {
            (
                declared[stage.index()].inputs,
                declared[stage.index()].sound,
            ) = (Vec::new(), false)
        });
    }
    // A stage stands as late as its latest ancestor, and after it.
    let mut rank: Vec<(usize, usize)> = (0..declared.len()).map(|i| (i, 0)).collect();
    for i in toposort(&dependencies(declared), None)
        .unwrap_or_default()
        .into_iter()
        .rev()
        .map(NodeIndex::index)
    {
        rank[i] = declared[i]
            .inputs
            .iter()
            .map(|&(_, parent)| (rank[parent].0, rank[parent].1 + 1))
            .fold(rank[i], Ord::max);
    }
    let mut order: Vec<usize> = (0..declared.len()).collect();
    order.sort_by_key(|&i| rank[i]);
    order
}

struct Builder<'a> {
    sweep: &'a Sweep,
    options: &'a Options<'a>,
    stages: Vec<engine::Stage>,
    files: HashMap<Files, Result<Vec<InputFile>>>,
}

type Faults = Vec<Fault>;

fn fault(cause: crate::Error) -> Faults {
    vec![Fault::new(&[], cause)]
}

impl Builder<'_> {
    /// Reads something once for each combination of the axes that `values` refer to.
    fn each_case<'v, T: Send>(
        &self,
        values: impl Iterator<Item = &'v Value>,
        read: impl Fn(&[usize]) -> Result<T, Faults> + Sync,
    ) -> Result<Family<T>, Faults> {
        let mut axes = BTreeSet::new();
        values.for_each(|value| self.sweep.collect_axes(value, &mut axes));
        let cases = cases::combinations(self.sweep, axes).map_err(fault)?;
        let read = |case: &mut Vec<usize>, i: usize| {
            cases.fill(i, case);
            read(case)
        };
        let start = || vec![0; self.sweep.axes.len()];
        let results: Vec<_> = (0..cases.len())
            .into_par_iter()
            .with_min_len(16)
            .map_init(start, read)
            .collect();
        // One fault for each place is enough; it names its case unless every case has it.
        let (mut members, mut faults, mut places) = (
            Vec::with_capacity(results.len()),
            Vec::new(),
            HashSet::new(),
        );
        let uniform = results
            .iter()
            .all(|result| result.as_ref().err() == results[0].as_ref().err());
        for (i, result) in results.into_iter().enumerate() {
            for mut fault in result
                .map(|member| members.push(member))
                .err()
                .into_iter()
                .flatten()
            {
                if places.insert(fault.path.clone()) {
                    fault.message += &if uniform {
                        String::new()
                    } else {
                        format!(" (where {})", cases.describe(i, &self.sweep.axes))
                    };
                    faults.push(fault);
                }
            }
        }
        if members.len() == cases.len() {
            Ok(Family { cases, members })
        } else {
            Err(faults)
        }
    }

    /// With no `parents`, as when one is at fault, it only looks for the stage's own faults.
    fn stage(
        &mut self,
        declared: &Declared,
        kind: &'static Kind,
        parents: Option<Vec<usize>>,
    ) -> Result<engine::Stage, Faults> {
        let (sweep, written, traits) = (self.sweep, declared.written, &kind.traits);
        let inputs: Vec<(&Port, &engine::Stage)> = declared
            .inputs
            .iter()
            .zip(parents.iter().flatten())
            .map(|(input, &i)| (input.0, &self.stages[i]))
            .collect();
        let mismatched = inputs
            .iter()
            .filter(|(port, parent)| !port.takes.is_empty() && port.takes != parent.gives);
        let mismatch = |(port, parent): &(&Port, &engine::Stage)| {
            Fault::new(
                &[port.name],
                format!(
                    "expected a stage that gives {}, but `{}` gives {}",
                    port.takes, parent.name, parent.gives
                ),
            )
        };
        let mut faults: Faults = mismatched.map(mismatch).collect();
        let scope = Scope {
            axes: &sweep.axes,
            stages: &self.stages,
            inputs: inputs
                .iter()
                .map(|(port, parent)| (port.name, *parent))
                .collect(),
        };
        let scope = Some(&scope).filter(|_| parents.is_some() && faults.is_empty());

        let others: Vec<&str> = kind
            .ports
            .iter()
            .map(|port| port.name)
            .chain(["kind"])
            .chain(traits.seeded.then_some("seed"))
            .collect();
        let parameters = written
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(key, _)| !others.contains(&key.as_str()));
        let prepared = self.each_case(parameters.map(|(_, value)| value), |case| {
            let bindings = Bindings::new(sweep, case, &others);
            Ok((
                (kind.prepare)(&bindings, written, scope)?,
                bindings.files.take(),
            ))
        });
        let seed = written.get("seed").filter(|_| traits.seeded);
        let seeds = self.each_case(seed.into_iter(), |case| {
            let read = seed.map_or(Ok(Seed::default()), |seed| {
                Bindings::new(sweep, case, &[]).read(seed)
            });
            read.map_err(|faults| {
                faults
                    .into_iter()
                    .map(|fault| fault.under("seed"))
                    .collect()
            })
        });
        faults.extend(
            [prepared.as_ref().err(), seeds.as_ref().err()]
                .into_iter()
                .flatten()
                .flatten()
                .cloned(),
        );
        let (Ok(prepared), Ok(seeds), Some(parents), true) =
            (prepared, seeds, parents, faults.is_empty())
        else {
            return Err(faults);
        };
        let Some((
            Prepared {
                gathers,
                leading_columns,
                ..
            },
            _,
        )) = prepared.members.first()
        else {
            // An axis with no values has been reported where it stands.
            let reported = prepared.cases.sizes.contains(&0);
            return Err(if reported {
                Vec::new()
            } else {
                fault(crate::error::error!("every case is excluded"))
            });
        };
        if prepared.members.iter().any(|(other, _)| {
            other.gathers != *gathers || other.leading_columns != *leading_columns
        }) {
            return Err(fault(crate::error::error!(
                "the axes that it reduces may not be swept"
            )));
        }

        let own_axes = prepared
            .cases
            .axes
            .iter()
            .chain(&seeds.cases.axes)
            .copied()
            .collect();
        let (cases, edges) = self
            .connect(declared, &parents, gathers, own_axes)
            .map_err(fault)?;
        let columns = [leading_columns.clone(), (kind.columns)()].concat();
        let variants = Family {
            members: self.variants(prepared.members, traits.name)?,
            cases: prepared.cases,
        };
        let first_parent = edges.first().map(|edge| &self.stages[edge.stage]);
        Ok(engine::Stage {
            name: declared.name.to_owned(),
            traits,
            gives: first_parent
                .filter(|_| traits.gives.is_empty())
                .map_or(traits.gives, |parent| parent.gives),
            first: self.stages.last().map_or(0, |last| last.nodes().end),
            level: edges
                .iter()
                .map(|edge| self.stages[edge.stage].level + 1)
                .max()
                .unwrap_or(0),
            cases,
            edges,
            variants,
            seeds,
            columns,
        })
    }

    fn connect(
        &self,
        declared: &Declared,
        parents: &[usize],
        gathers: &[Gather],
        mut axes: BTreeSet<usize>,
    ) -> Result<(Cases, Vec<Edge>)> {
        let mut wanted: Vec<(&Port, usize, Option<&Gather>)> = Vec::new();
        for (&(port, _), &parent) in declared.inputs.iter().zip(parents) {
            let own: Vec<_> = gathers
                .iter()
                .filter(|gather| gather.port == port.name)
                .map(Some)
                .collect();
            wanted.extend(
                if own.is_empty() { vec![None] } else { own }
                    .into_iter()
                    .map(|gather| (port, parent, gather)),
            );
        }
        if let Some(axis) = gathers
            .iter()
            .flat_map(|gather| &gather.over)
            .find(|axis| axes.contains(axis))
        {
            bail!(
                "its parameters use the axis `{}`, which it reduces",
                self.sweep.axes[*axis].name
            );
        }
        for (_, parent, gather) in &wanted {
            axes.extend(
                self.stages[*parent]
                    .cases
                    .axes
                    .iter()
                    .filter(|axis| !gather.is_some_and(|gather| gather.over.contains(axis))),
            );
        }
        let mut cases = cases::combinations(self.sweep, axes)?;
        let total = cases.len() + self.stages.last().map_or(0, |last| last.nodes().end);
        ensure!(
            total <= MAX_NODES,
            "the manifest has {total} nodes up to here, over the limit of {MAX_NODES}"
        );
        let sources: Vec<_> = wanted
            .iter()
            .map(|(_, parent, gather)| (&self.stages[*parent], *gather))
            .collect();
        let links = cases::link(self.sweep, &mut cases, &sources)?;
        let edge =
            |((port, stage, gather), (starts, parents)): ((&Port, usize, Option<&Gather>), _)| {
                Edge {
                    name: gather.map_or(port.name, |gather| gather.name),
                    reads: port.reads,
                    gathered: gather.map(|gather| gather.over.clone()),
                    stage,
                    starts,
                    parents,
                }
            };
        Ok((cases, wanted.into_iter().zip(links).map(edge).collect()))
    }

    fn variants(
        &mut self,
        prepared: Vec<(Prepared, Vec<Files>)>,
        kind: &str,
    ) -> Result<Vec<Variant>, Faults> {
        let unseen: HashSet<&Files> = prepared
            .iter()
            .flat_map(|(_, patterns)| patterns)
            .filter(|p| !self.files.contains_key(p))
            .collect();
        let resolve = self.options.resolve;
        self.files.par_extend(
            unseen
                .into_par_iter()
                .map(|pattern| (pattern.clone(), resolve(pattern))),
        );
        let variant = |(prepared, patterns): (Prepared, Vec<Files>)| {
            let files = patterns
                .into_iter()
                .map(|pattern| self.files[&pattern].clone().map(|files| (pattern, files)));
            let files = InputFiles(files.collect::<Result<_>>()?);
            self.options.inspect.map_or(Ok(()), |thorough| {
                crate::error::guarded(|| prepared.task.inspect(&files, thorough))
            })?;
            Ok(Variant::new(kind, prepared.task, prepared.canonical, files))
        };
        let variants: Vec<Result<Variant>> = prepared.into_par_iter().map(variant).collect();
        let mut seen = HashSet::new();
        let causes = variants
            .iter()
            .filter_map(|variant| variant.as_ref().err())
            .flat_map(|error| error.message().lines());
        let faults: Faults = causes
            .filter(|cause| seen.insert(*cause))
            .map(|cause| Fault::new(&[], cause))
            .collect();
        if faults.is_empty() {
            Ok(variants.into_iter().flatten().collect())
        } else {
            Err(faults)
        }
    }
}
