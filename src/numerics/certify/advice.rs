//! The verdict, and a sentence in the user's column names on what to change or collect.

use super::Certificates;
use crate::numerics::{Design, Lift};

/// What the certificates come to.
pub(super) struct Judgement {
    pub verdict: &'static str,
    pub cause: &'static str,
    pub advice: String,
}

struct Term {
    weight: f64,
    regressor: usize,
}

/// The leading terms of a unit vector over the regressors, largest first and that one positive.
pub(super) struct Combination(Vec<Term>);

impl Combination {
    pub fn of(weights: &[f64], regressors: &[usize]) -> Self {
        let rounded = |(weight, &regressor): (&f64, &usize)| Term {
            weight: (weight * 100.0).round() / 100.0,
            regressor,
        };
        let mut terms: Vec<Term> = weights.iter().zip(regressors).map(rounded).collect();
        terms.sort_by(|a, b| b.weight.abs().total_cmp(&a.weight.abs()));
        let largest = terms.first().map_or(1.0, |term| term.weight);
        terms.truncate(6);
        terms.retain(|term| term.weight.abs() >= 0.2 * largest.abs());
        for term in &mut terms {
            term.weight *= largest.signum();
        }
        Combination(terms)
    }

    pub fn text(&self, names: &[String]) -> String {
        let written = |term: &Term| {
            let sign = if term.weight < 0.0 { '-' } else { '+' };
            format!("{sign} {:.2} {}", term.weight.abs(), names[term.regressor])
        };
        let terms: Vec<String> = self.0.iter().map(written).collect();
        terms.join(" ").trim_start_matches("+ ").to_owned()
    }

    fn regressors(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(|term| term.regressor)
    }
}

fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    let names: Vec<&str> = names.into_iter().map(String::as_str).collect();
    match names.len() {
        0..=6 => names.join(", "),
        count => format!("{} and {} more", names[..5].join(", "), count - 5),
    }
}

pub(super) fn constant_inputs(names: &[String], which: &[usize]) -> String {
    let names = listed(which.iter().map(|&j| &names[j]));
    match which.len() {
        1 => {
            format!(
                "The input {names} never changes, so its effect is unknown: vary it, or leave it out of `inputs`."
            )
        }
        _ => format!(
            "The inputs {names} never change, so their effects are unknown: vary them, or leave them out of `inputs`."
        ),
    }
}

pub(super) fn feedback(names: &[String], which: &[usize]) -> String {
    format!(
        "The input {} is a linear function of the states, up to rounding, so its effect cannot be told from theirs: \
         add an independent dither to it, or move the set point, and record again.",
        listed(which.iter().map(|&j| &names[j]))
    )
}

pub(super) fn explained_inputs(design: &Design, names: &[String]) -> String {
    if design.samples <= design.active.len() {
        return too_few(design);
    }
    format!(
        "The features and the other inputs determine {} exactly, so its effect cannot be told from theirs: \
         add an independent dither to each input and record again.",
        listed(names)
    )
}

fn too_few(design: &Design) -> String {
    let samples = design.samples;
    let regressors = design.active.len();
    format!(
        "Too few rows: {samples} transitions cannot determine {regressors} regressors; record more, or use fewer features."
    )
}

/// The verdict, cause and advice for a design whose inputs are identifiable.
pub(super) fn judge(
    found: &Certificates,
    design: &Design,
    lift: &Lift,
    weakest: &Combination,
) -> Judgement {
    if !found.inactive.is_empty() || found.active_rank < found.active_dim {
        return deficient(found, design, lift);
    }
    if found.regression_iso >= 1.0 {
        let advice =
            "Every direction of the regression is excited; validate the model on held-out data.";
        return Judgement {
            verdict: "ok",
            cause: "none",
            advice: advice.into(),
        };
    }
    let direction = &found.weakest;
    let coverage = [found.c_dir, found.c_fr, found.c_rad, found.state_iso];
    let (cause, advice) = if found.c_reg < found.c_lift / 2.0 {
        ("input", weak_input(lift, weakest, direction))
    } else if coverage.iter().any(|&layer| layer < 1.0) {
        ("coverage", weak_coverage(lift, weakest, direction))
    } else {
        let advice = format!(
            "The states are well covered, but {direction} is nearly constant: use fewer or less alike features."
        );
        ("dictionary", advice)
    };
    Judgement {
        verdict: "weak",
        cause,
        advice: advice + &harmless(design, lift, weakest),
    }
}

fn explore(lift: &Lift) -> String {
    let states = listed(&lift.layout.states);
    format!("record {states} from other starting points or operating ranges")
}

fn deficient(found: &Certificates, design: &Design, lift: &Lift) -> Judgement {
    let problem = if !found.inactive.is_empty() {
        format!(
            "The feature {} is constant on this data.",
            listed(&found.inactive)
        )
    } else if design.samples <= design.active.len() {
        too_few(design)
    } else {
        format!(
            "The combination {} is constant on this data.",
            found.weakest
        )
    };
    let (cause, remedy) = if found.state_iso < 1.0 {
        ("coverage", "The states barely move independently:")
    } else {
        ("dictionary", "Remove the redundant features, or")
    };
    Judgement {
        verdict: "deficient",
        cause,
        advice: format!(
            "{problem} {remedy} {}.{}",
            explore(lift),
            far_powers(design, lift).unwrap_or_default()
        ),
    }
}

fn weak_input(lift: &Lift, weakest: &Combination, direction: &str) -> String {
    let names = &lift.layout.inputs;
    let input = weakest
        .regressors()
        .filter_map(|regressor| regressor.checked_sub(lift.features()))
        .find(|&j| j < names.len());
    let inputs = input.map_or_else(|| listed(names), |j| names[j].clone());
    let (role, remedy) = if input.is_some_and(|j| j >= lift.layout.commands().len()) {
        ("disturbance", "record while it changes faster")
    } else {
        ("input", "add faster or larger independent variation to it")
    };
    let past = if lift.embedding.past_inputs() > 0 {
        " or its own past"
    } else {
        ""
    };
    format!("The {role} {inputs} mostly follows the states{past} ({direction}): {remedy}.")
}

fn weak_coverage(lift: &Lift, weakest: &Combination, direction: &str) -> String {
    let command = weakest.regressors().next().and_then(|regressor| {
        let input = column_of(lift, regressor)?.checked_sub(lift.embedding.states)?;
        lift.layout.commands().get(input)
    });
    let remedy = match command {
        Some(command) => format!("change {command} more often"),
        None => explore(lift),
    };
    format!("The data hardly excites {direction}: {remedy}.")
}

/// The data column that a regressor is, or is a delay of.
fn column_of(lift: &Lift, regressor: usize) -> Option<usize> {
    match regressor.checked_sub(lift.features()) {
        Some(input) => (input < lift.embedding.inputs).then_some(lift.embedding.states + input),
        None => lift.taps().nth(regressor).map(|(column, _)| column),
    }
}

/// Recognizes the two kinds of weakness with which a model can still predict well.
fn harmless(design: &Design, lift: &Lift, weakest: &Combination) -> String {
    let mut signals: Vec<usize> = weakest
        .regressors()
        .filter_map(|j| column_of(lift, j))
        .collect();
    let terms = signals.len();
    signals.sort_unstable();
    signals.dedup();
    if let Some(remark) = far_powers(design, lift) {
        remark
    } else if signals.len() < terms {
        " Delays of a finely sampled signal look alike and may still predict well: \
         check the held-out error, or `resample`."
            .into()
    } else {
        String::new()
    }
}

fn far_powers(design: &Design, lift: &Lift) -> Option<String> {
    let is_far = |&j: &usize| design.scale[j] > 0.0 && design.mean[j].abs() > 2.0 * design.scale[j];
    if !lift.has_monomials() {
        return None;
    }
    let far = (0..lift.embedding.states).filter(is_far);
    let names = listed(far.map(|j| &lift.layout.states[j]));
    (!names.is_empty()).then(|| {
        format!(" Powers of {names}, far from zero, look alike and may still predict well: `scale: true` separates them.")
    })
}
