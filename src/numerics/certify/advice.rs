//! The verdict, and a sentence in the user's column names on what to change or collect.

use super::Certificates;
use crate::numerics::{Design, Lift};

/// The leading terms of a unit vector over the regressors, largest first and that one positive.
pub(super) struct Combination(Vec<(f64, usize)>);

impl Combination {
    pub fn of(weights: impl Iterator<Item = (f64, usize)>) -> Self {
        let mut terms: Vec<(f64, usize)> = weights
            .map(|(weight, j)| ((weight * 100.0).round() / 100.0, j))
            .collect();
        terms.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        let largest = terms.first().map_or(1.0, |term| term.0);
        let leading = terms
            .into_iter()
            .take(6)
            .filter(|term| term.0.abs() >= 0.2 * largest.abs());
        Combination(
            leading
                .map(|(weight, j)| (weight * largest.signum(), j))
                .collect(),
        )
    }

    pub fn text(&self, names: &[String]) -> String {
        let term = |&(weight, j): &(f64, usize)| {
            format!(
                "{} {:.2} {}",
                if weight < 0.0 { '-' } else { '+' },
                weight.abs(),
                names[j]
            )
        };
        self.0
            .iter()
            .map(term)
            .collect::<Vec<_>>()
            .join(" ")
            .trim_start_matches("+ ")
            .to_owned()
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
    let (samples, regressors) = (design.samples, design.active.len());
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
) -> (&'static str, &'static str, String) {
    let (states, direction) = (listed(&lift.layout.states), &found.weakest);
    let explore = format!("record {states} from other starting points or operating ranges");
    if !found.inactive.is_empty() || found.active_rank < found.active_dim {
        let problem = match found.inactive.len() {
            0 if design.samples <= design.active.len() => too_few(design),
            0 => format!("The combination {direction} is constant on this data."),
            _ => format!(
                "The feature {} is constant on this data.",
                listed(&found.inactive)
            ),
        };
        return if found.state_iso < 1.0 {
            (
                "deficient",
                "coverage",
                format!("{problem} The states barely move independently: {explore}."),
            )
        } else {
            (
                "deficient",
                "dictionary",
                format!("{problem} Remove the redundant features, or {explore}."),
            )
        };
    }
    if found.regression_iso >= 1.0 {
        return (
            "ok",
            "none",
            "Every direction of the regression is excited; validate the model on held-out data."
                .into(),
        );
    }
    let (cause, advice) = if found.c_reg < found.c_lift / 2.0 {
        let names = &lift.layout.inputs;
        let input = weakest.0.iter().find_map(|term| {
            term.1
                .checked_sub(lift.features())
                .filter(|&j| j < names.len())
        });
        let inputs = input.map_or_else(|| listed(names), |j| names[j].clone());
        let (role, remedy) = match input {
            Some(j) if j >= lift.layout.commands().len() => {
                ("disturbance", "record while it changes faster")
            }
            _ => ("input", "add faster or larger independent variation to it"),
        };
        let past = if lift.embedding.past_inputs() > 0 {
            " or its own past"
        } else {
            ""
        };
        (
            "input",
            format!("The {role} {inputs} mostly follows the states{past} ({direction}): {remedy}."),
        )
    } else if [found.c_dir, found.c_fr, found.c_rad, found.state_iso]
        .iter()
        .any(|&layer| layer < 1.0)
    {
        let leading = weakest
            .0
            .first()
            .and_then(|term| column_of(lift, term.1)?.checked_sub(lift.embedding.states));
        let remedy = leading
            .and_then(|j| lift.layout.commands().get(j))
            .map_or(explore, |input| format!("change {input} more often"));
        (
            "coverage",
            format!("The data hardly excites {direction}: {remedy}."),
        )
    } else {
        (
            "dictionary",
            format!(
                "The states are well covered, but {direction} is nearly constant: use fewer or less alike features."
            ),
        )
    };
    ("weak", cause, advice + &harmless(design, lift, weakest))
}

/// The data column that a regressor is, or is a delay of.
fn column_of(lift: &Lift, regressor: usize) -> Option<usize> {
    match regressor.checked_sub(lift.features()) {
        Some(input) => (input < lift.embedding.inputs).then_some(lift.embedding.states + input),
        None => lift
            .embedding
            .taps()
            .nth(regressor)
            .filter(|_| !lift.is_simplex())
            .map(|tap| tap.0),
    }
}

/// Recognizes the two kinds of weakness with which a model can still predict well.
fn harmless(design: &Design, lift: &Lift, weakest: &Combination) -> String {
    let mut signals: Vec<usize> = weakest
        .0
        .iter()
        .filter_map(|term| column_of(lift, term.1))
        .collect();
    let terms = signals.len();
    signals.sort_unstable();
    signals.dedup();
    let far = (0..lift.embedding.states)
        .filter(|&j| lift.has_monomials() && design.mean[j].abs() > 2.0 * design.scale[j]);
    let far: Vec<&String> = far.map(|j| &lift.layout.states[j]).collect();
    if !far.is_empty() {
        format!(
            " Powers of {}, far from zero, look alike and may still predict well: `scale: true` separates them.",
            listed(far)
        )
    } else if signals.len() < terms {
        " Delays of a finely sampled signal look alike and may still predict well: check the held-out error, or `resample`.".into()
    } else {
        String::new()
    }
}
