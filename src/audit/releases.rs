//! What release 0.1.0 wrote, and which of its faults have been fixed since.

use std::collections::BTreeMap;

use serde_json::Value;

use super::checklist::{Fault, names};
use crate::engine::{CODE_DIGEST, Graph, Run};
use crate::results::Results;
use crate::store::Store;

const FIRST: &str = "0.1.0";

/// What every release has retained, at the top of an entry or in a model.
const FIRST_FIELDS: &str = "model curves coverage data time series name values columns rows \
    format version node dt states inputs disturbances delays dead_time feedthrough z z_columns \
    z_lags input_lag z_mean z_scale simplex dictionary features regressors bilinear a b offset c \
    c_offset training_low training_high kind terms centers width shape frequencies phases variables";

pub(super) fn is_first(results: &Results) -> bool {
    results.description.version == FIRST && results.description.code != CODE_DIGEST
}

/// Whether every release has retained a field of this name, so that none can excuse its absence.
pub(super) fn is_first_field(name: &str) -> bool {
    FIRST_FIELDS.split(' ').any(|field| field == name)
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
        applies: |keys| mentions(&keys["method"], "plan"),
        reach: Reach::Downstream,
        fault: "kept a rate-limited `plan` within one rate step, and planned on another model form",
    },
    Fix {
        kinds: &["load"],
        applies: |_| true,
        reach: Reach::Own,
        fault: "took repeated rows, uneven time steps and bad samples as sound data",
    },
];

/// For results of 0.1.0: the fixed faults that account for these faults of the audit.
pub(super) fn explain(results: &Results, graph: &Graph, faults: &[Fault]) -> Vec<String> {
    if !is_first(results) || faults.is_empty() {
        return Vec::new();
    }
    let store = Store::open(&[]);
    let run = Run::idle(graph, &store);
    let mut affected: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for fault in faults {
        let Some(faulty) = fault.node else { continue };
        let ancestry = graph.ancestry(faulty);
        for node in (0..=faulty)
            .filter(|&id| ancestry[id])
            .map(|id| run.node(id))
        {
            let keys = || serde_json::from_str(&node.variant().parameters).unwrap_or_default();
            for fix in FIXES
                .iter()
                .filter(|fix| fix.kinds.contains(&node.stage.traits.name))
            {
                let is_own = node.id() == faulty;
                let reaches = match fix.reach {
                    Reach::Mentioning(words) => {
                        is_own && words.iter().any(|word| fault.text.contains(word))
                    }
                    Reach::Own => is_own,
                    Reach::Downstream => true,
                };
                if reaches && (fix.applies)(&keys()) {
                    let stage = &graph.stages[graph.stage_of(faulty)].name;
                    affected.entry(fix.fault).or_default().push(stage);
                }
            }
        }
    }
    let note = |(fault, mut stages): (&str, Vec<&str>)| {
        stages.dedup();
        format!(
            "why {} differs: koopflow {FIRST} {fault}. That is fixed; run the manifest again",
            names(stages)
        )
    };
    affected.into_iter().map(note).collect()
}
