//! The equations of a model from `identify`.

use super::{Found, Given, Graph, Term};
use crate::expr::Function::{Add, Clip, Divide, If, Max, Min, Multiply, Sqrt, Subtract};
use crate::numerics::Matrix;
use crate::numerics::model::{Latent, Member, Profile};

pub(super) fn write(graph: &mut Graph, model: &Latent, given: Given) -> Found {
    let inputs = graph.standardized(given.inputs, &model.input_scaling);
    let measured = graph.standardized(given.measured, &model.output_scaling);
    let mut members = Vec::new();
    let mut start = 0;
    for member in &model.members {
        let own = Given {
            state: graph.pick(given.state, start..start + member.order()),
            inputs,
            measured,
            present: given.present,
        };
        members.push(write_member(graph, member, own));
        start += member.order();
    }
    let outputs = members.iter().map(|member| member.output).collect();
    let output = trimmed_mean(graph, outputs, model.trimmed());
    let steps: Vec<Term> = members.iter().map(|member| member.step).collect();
    let corrected: Vec<Term> = members.iter().map(|member| member.corrected_step).collect();
    Found {
        output: graph.unstandardized(output, &model.output_scaling),
        step: graph.join(&steps),
        corrected_step: graph.join(&corrected),
    }
}

fn trimmed_mean(graph: &mut Graph, mut values: Vec<Term>, trimmed: usize) -> Term {
    for (dropped, kept) in [(Min, Max), (Max, Min)].repeat(trimmed) {
        // The extreme is carried through the values, and leaves the others behind.
        let mut extreme = values.remove(0);
        for value in &mut values {
            let pair = [extreme, *value];
            extreme = graph.call(dropped, &pair);
            *value = graph.call(kept, &pair);
        }
    }
    let mut sum = values[0];
    for &value in &values[1..] {
        sum = graph.call(Add, &[sum, value]);
    }
    if values.len() == 1 {
        return sum;
    }
    let count = graph.number(values.len() as f64);
    graph.call(Divide, &[sum, count])
}

fn write_member(graph: &mut Graph, member: &Member, given: Given) -> Found {
    let one = graph.number(1.0);
    let arguments = graph.join(&[given.state, given.inputs, one]);
    let mut features = vec![arguments];
    // The features' order: observables of one profile come together, and share a loop.
    let mut columns: Vec<usize> = (0..member.arguments()).collect();
    let mut profiles: Vec<Profile> = Vec::new();
    for profile in &member.profiles {
        if !profiles.contains(profile) {
            profiles.push(*profile);
        }
    }
    for profile in profiles {
        let has_profile = |j: &usize| member.profiles[*j] == profile;
        let chosen: Vec<usize> = (0..member.observables()).filter(has_profile).collect();
        let rows = chosen.iter().flat_map(|&j| member.projections.row(j));
        let weights = rows.copied().collect();
        let weights = Matrix::from_values(chosen.len(), member.arguments(), weights);
        let reach: Vec<[f64; 2]> = chosen
            .iter()
            .filter_map(|&j| member.reach.get(j).copied())
            .collect();
        let free = graph.product(weights, arguments);
        let z = held(graph, free, &reach);
        features.push(observable(graph, profile, z));
        columns.extend(chosen.iter().map(|j| member.arguments() + j));
    }
    let features = graph.join(&features);

    let order = member.order();
    let sorted = member
        .coefficients
        .map(|i, j, _| member.coefficients[(i, columns[j])]);
    let next = graph.product(sorted.part(0..order, 0..columns.len()), features);
    let output = graph.product(
        sorted.part(order..sorted.rows(), 0..columns.len()),
        features,
    );
    let zero = graph.number(0.0);
    let errors = graph.call(Subtract, &[given.measured, output]);
    let errors = graph.call(If, &[given.present, errors, zero]);
    let correction = graph.product(member.gain.clone(), errors);
    let corrected = graph.call(Add, &[next, correction]);
    Found {
        output,
        step: held(graph, next, &member.state_limits),
        corrected_step: held(graph, corrected, &member.state_limits),
    }
}

fn held(graph: &mut Graph, values: Term, limits: &[[f64; 2]]) -> Term {
    /// Stands for no limit, and fits single precision.
    const HUGE: f64 = 1e30;
    if limits.is_empty() {
        return values;
    }
    let finite = |limit: &[f64; 2]| limit.map(|end| end.clamp(-HUGE, HUGE));
    let [low, high] = graph.pairs(&limits.iter().map(finite).collect::<Vec<_>>());
    graph.call(Clip, &[values, low, high])
}

fn observable(graph: &mut Graph, profile: Profile, z: Term) -> Term {
    let one = graph.number(1.0);
    let square = graph.call(Multiply, &[z, z]);
    let radicand = graph.call(Add, &[one, square]);
    let root = graph.call(Sqrt, &[radicand]);
    match profile {
        Profile::Sigmoid => graph.call(Divide, &[z, root]),
        Profile::Ramp => {
            let quarter = graph.number(0.25);
            let sum = graph.call(Add, &[z, root]);
            graph.call(Multiply, &[quarter, sum])
        }
        Profile::Square => square,
        Profile::Cube => graph.call(Multiply, &[square, z]),
    }
}
