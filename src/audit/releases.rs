//! What release 0.1.0 wrote, and which of its faults have been fixed since.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::checklist::{Fault, names};
use super::records::cell;
use crate::engine::{CODE_DIGEST, Graph, Node, Run};
use crate::results::Results;
use crate::store::Store;
use crate::table::Cell;

const FIRST: &str = "0.1.0";

/// What every release has retained: the path to an object, and its fields.
const FIRST_FIELDS: &[(&str, &str)] = &[
    ("", "model curves coverage data"),
    ("curves", "time series"),
    ("coverage", "name values"),
    ("data", "columns rows"),
    (
        "model",
        "format version node dt states inputs disturbances delays dead_time feedthrough z \
         z_columns z_lags input_lag z_mean z_scale simplex dictionary features regressors \
         bilinear a b offset c c_offset training_low training_high",
    ),
    (
        "model.dictionary",
        "kind terms centers width shape frequencies phases variables omega tau models",
    ),
];

pub(super) fn is_first(results: &Results) -> bool {
    results.description.version == FIRST && results.description.code != CODE_DIGEST
}

/// Whether every release has retained the field at this path, so that none can excuse its absence.
pub(super) fn is_first_field(path: &str) -> bool {
    let (owner, name) = path.rsplit_once('.').unwrap_or(("", path));
    let fields = FIRST_FIELDS.iter().find(|(known, _)| *known == owner);
    fields.is_some_and(|(_, fields)| fields.split(' ').any(|field| field == name))
}

/// The columns that every release has written for a kind.
pub(super) fn first_columns(kind: &str) -> impl Iterator<Item = &'static str> {
    let columns = match kind {
        "simulate" | "load" | "split" | "select" => "episodes rows gaps dt",
        "lift" => "dimension variation effective_rank underflows uniform_fallbacks",
        "standardize" => "samples regressors active route",
        "certify" => {
            "verdict cause c_gpe bottleneck state_iso lift_iso regression_iso c_state c_lift \
             c_reg c_input c_dir c_fr c_rad sigma_min samples active_dim active_rank inactive \
             logdet condition effective_rank weakest samples_needed schur_bound thresholds \
             spectrum advice"
        }
        "fit" => {
            "rank spectral_radius spectral_norm one_step_state_rmse one_step_lift_rmse \
             fisher_bound ridge_bound variance_bound features a b offset b_stderr eigenvalues"
        }
        "evaluate" => {
            "rollout mode horizon rmse rmse_by_state r2 relative_error diverged samples \
             simplex_violation"
        }
        "track" => "tracking_rmse effort diverged saturated state_violation",
        "spectrum" => "index real imaginary modulus frequency residual defect composition_residual",
        "certify-risk" => {
            "bound kappa_formula kappa lower upper verdict tolerance vector_rmse units delta \
             delta_each f_hat s_hat t_hat q_hat empirical_floor successor_variation \
             assignment_error matrix_error margin_share underflows uniform_fallbacks"
        }
        "choose" => "score standard_error candidates failed",
        "summarize" => "metric n failed mean median low high dz",
        _ => "",
    };
    columns.split_whitespace()
}

/// Which faults of an audit a fix can be the cause of.
#[derive(Clone, Copy)]
enum Reach {
    /// Those of the node itself that mention one of these words.
    Mentioning(&'static [&'static str]),
    /// Any of the node itself.
    Own,
    /// Those of the node and of all that follows from it.
    Downstream,
    /// Those of a log, and of all that follows from it if reading it now drops or sets aside anything.
    Cleaned,
}

struct Fix {
    kinds: &'static [&'static str],
    applies: fn(&Value) -> bool,
    reach: Reach,
    /// What 0.1.0 did.
    fault: &'static str,
}

/// Whether a parameter is, or holds, the alternative of this name.
fn mentions(value: &Value, name: &str) -> bool {
    match value {
        Value::String(text) => text == name,
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, value)| key == name || mentions(value, name)),
        _ => false,
    }
}

const FIXES: &[Fix] = &[
    Fix {
        kinds: &["fit", "spectrum"],
        applies: |_| true,
        reach: Reach::Mentioning(&["eigenvalues", "residual", "defect", "radius"]),
        fault: "took eigenvalues without balancing the matrix, which made them depend on the units",
    },
    Fix {
        kinds: &["lift", "select"],
        applies: |keys| {
            let dictionary = &keys["dictionary"];
            keys["scale"] != true
                && (mentions(dictionary, "rbf") || mentions(dictionary, "fourier"))
        },
        reach: Reach::Downstream,
        fault: "measured the distances of `rbf` and `fourier` in raw units",
    },
    Fix {
        kinds: &["lift"],
        applies: |keys| keys["scale"] == true && mentions(&keys["dictionary"], "expressions"),
        reach: Reach::Downstream,
        fault: "gave `expressions` z-scores under the columns' names",
    },
    Fix {
        kinds: &["fit"],
        applies: |keys| mentions(&keys["method"], "truncated"),
        reach: Reach::Own,
        fault: "let `truncated` take most directions of clean data for noise, and refused wide data",
    },
    Fix {
        kinds: &["fit"],
        applies: |keys| {
            mentions(&keys["method"], "multistep") || mentions(&keys["method"], "stable")
        },
        reach: Reach::Mentioning(&["recorded as failed"]),
        fault: "gave up on some `multistep` and `stable` fits that exist",
    },
    Fix {
        kinds: &["track"],
        applies: |_| true,
        reach: Reach::Own,
        fault: "solved the controller's problem unscaled, so that its commands depended on the units",
    },
    Fix {
        kinds: &["select"],
        applies: |keys| {
            let is_limited = !keys["limits"]["rates"].is_null();
            is_limited || !keys["model"].is_null() || mentions(&keys["method"], "plan")
        },
        reach: Reach::Downstream,
        fault: "kept a rate-limited plan within one rate step, and did not start a plan on a model at rest",
    },
    Fix {
        kinds: &["load"],
        applies: |_| true,
        reach: Reach::Cleaned,
        fault: "took repeated rows, uneven time steps and bad samples as sound data",
    },
];

/// A node's parameters, and the stage that each of its edges names.
fn keys_of(graph: &Graph, node: Node) -> Value {
    let mut keys: Map<String, Value> =
        serde_json::from_str(&node.variant().parameters).unwrap_or_default();
    for edge in &node.stage.edges {
        let source = graph.stages[edge.stage].name.as_str();
        keys.insert(edge.name.into(), source.into());
    }
    keys.into()
}

/// Tells which fixed faults account for the faults of an audit. It outlives the replay.
#[derive(Default)]
pub(super) struct History {
    is_first: bool,
    /// The logs of which something is now dropped or set aside.
    cleaned: BTreeSet<usize>,
}

impl History {
    pub fn of(results: &Results, run: &Run) -> History {
        if !is_first(results) {
            return History::default();
        }
        let mut cleaned = BTreeSet::new();
        for (position, stage) in run.graph.stages.iter().enumerate() {
            if stage.traits.name != "load" {
                continue;
            }
            for node in run.nodes(position) {
                let has_notes = |row: &Vec<Cell>| *cell(node, row, "notes") != Cell::Null;
                if node.rows().iter().any(has_notes) {
                    cleaned.insert(node.id());
                }
            }
        }
        History {
            is_first: true,
            cleaned,
        }
    }

    fn reaches(&self, fix: &Fix, node: Node, fault: &Fault) -> bool {
        let is_own = fault.node == Some(node.id());
        match fix.reach {
            Reach::Mentioning(words) => {
                is_own && words.iter().any(|word| fault.text.contains(word))
            }
            Reach::Own => is_own,
            Reach::Downstream => true,
            Reach::Cleaned => is_own || self.cleaned.contains(&node.id()),
        }
    }

    /// A note for each fixed fault that can be the cause of some of these.
    pub fn explain(&self, graph: &Graph, faults: &[Fault]) -> Vec<String> {
        if !self.is_first || faults.is_empty() {
            return Vec::new();
        }
        let store = Store::open(&[]);
        let run = Run::idle(graph, &store);
        let mut affected: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for fault in faults {
            let Some(faulty) = fault.node else { continue };
            let stage = &graph.stages[graph.stage_of(faulty)].name;
            let ancestry = graph.ancestry(faulty);
            for node in (0..=faulty)
                .filter(|&id| ancestry[id])
                .map(|id| run.node(id))
            {
                for fix in FIXES {
                    if fix.kinds.contains(&node.stage.traits.name)
                        && self.reaches(fix, node, fault)
                        && (fix.applies)(&keys_of(graph, node))
                    {
                        affected.entry(fix.fault).or_default().push(stage);
                    }
                }
            }
        }
        let note = |(fault, mut stages): (&str, Vec<&str>)| {
            stages.dedup();
            let stages = names(stages);
            format!(
                "{stages}: this is because {FIRST} {fault}. That is fixed; run the manifest again"
            )
        };
        affected.into_iter().map(note).collect()
    }
}
