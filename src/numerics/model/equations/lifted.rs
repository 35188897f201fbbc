//! The equations of a model from `fit`, whose state is its delay line.

use super::{Found, Given, Graph, Term};
use crate::error::{Result, bail};
use crate::expr::Function::{Add, Cos, Exp, If, Log, Max, Multiply};
use crate::numerics::dictionary::{Map, Shape};
use crate::numerics::model::Lifted;

pub(super) fn write(graph: &mut Graph, model: &Lifted, given: Given) -> Result<Found> {
    let outputs = model.lift.embedding.states;
    let dimension = model.lift.embedding.dimension();
    let step = advanced(graph, model, given.state, given.inputs)?;
    // A measurement replaces the line's leading entries.
    let taken_in = |graph: &mut Graph, line: Term| {
        let predicted = graph.pick(line, 0..outputs);
        let leading = graph.call(If, &[given.present, given.measured, predicted]);
        let rest = graph.pick(line, outputs..dimension);
        graph.join(&[leading, rest])
    };
    // Where a row's inputs act on its own outputs, the state is the line of the row before.
    if model.lift.embedding.input_lag() < 0 {
        return Ok(Found {
            output: graph.pick(step, 0..outputs),
            corrected_step: taken_in(graph, step),
            step,
        });
    }
    let corrected = taken_in(graph, given.state);
    Ok(Found {
        output: graph.pick(given.state, 0..outputs),
        corrected_step: advanced(graph, model, corrected, given.inputs)?,
        step,
    })
}

/// The next delay line.
fn advanced(graph: &mut Graph, model: &Lifted, line: Term, inputs: Term) -> Result<Term> {
    let lift = &model.lift;
    let embedding = &lift.embedding;
    let z = graph.standardized(line, &lift.scaling);
    let mut features = vec![z];
    for (map, (_, role)) in lift.maps.iter().zip(lift.feature_maps()) {
        let read = if role.reads_raw() { line } else { z };
        features.push(features_of(graph, map, read)?);
    }
    let features = graph.join(&features);
    let mut regressors = vec![features, inputs];
    for j in 0..embedding.inputs {
        let factors = graph.pick(features, lift.bilinear.iter().copied());
        let input = graph.pick(inputs, [j]);
        regressors.push(graph.call(Multiply, &[factors, input]));
    }
    let regressors = graph.join(&regressors);

    let outputs = embedding.states;
    let coefficients = model.coefficients.part(0..outputs, 0..lift.regressors());
    let linear = graph.product(coefficients, regressors);
    let offset = graph.constant(model.offset[..outputs].iter().copied());
    let scaled = graph.call(Add, &[offset, linear]);
    let next = graph.unstandardized(scaled, lift.scaling.get(..outputs).unwrap_or_default());

    let first_input = embedding.past_states();
    let mut parts = vec![next, graph.pick(line, 0..first_input - outputs)];
    if embedding.past_inputs() > 0 {
        let kept = first_input..embedding.dimension() - embedding.inputs;
        parts.extend([inputs, graph.pick(line, kept)]);
    }
    Ok(graph.join(&parts))
}

fn features_of(graph: &mut Graph, map: &Map, z: Term) -> Result<Term> {
    Ok(match map {
        Map::Polynomial(monomials) => {
            let degrees = monomials.terms.chunk_by(|a, b| a.len() == b.len());
            let parts: Vec<Term> = degrees.map(|terms| products(graph, terms, z)).collect();
            graph.join(&parts)
        }
        Map::Rbf(basis) => {
            let squares = graph.distances(basis.centers.clone(), basis.weights(), z);
            radial(graph, basis.shape, squares)
        }
        Map::Fourier(basis) => {
            let phases = graph.constant(basis.phases.iter().copied());
            let linear = graph.product(basis.frequencies.clone(), z);
            let angles = graph.call(Add, &[phases, linear]);
            graph.call(Cos, &[angles])
        }
        Map::Expressions(observables) => {
            let names = observables.variables.iter().enumerate();
            let variables: Vec<(&str, Term)> = names
                .map(|(j, name)| (name.as_str(), graph.pick(z, [j])))
                .collect();
            let mut terms = Vec::new();
            for term in &observables.terms {
                terms.push(term.fold(
                    &variables,
                    graph,
                    Graph::number,
                    |graph, function, all| graph.call(function, &all[..function.arity()]),
                )?);
            }
            graph.join(&terms)
        }
        _ => bail!("simplex coordinates have no state read-out"),
    })
}

/// Monomials of one degree.
fn products(graph: &mut Graph, terms: &[Vec<usize>], z: Term) -> Term {
    let mut product = graph.pick(z, terms.iter().map(|term| term[0]));
    for place in 1..terms[0].len() {
        let factors = graph.pick(z, terms.iter().map(|term| term[place]));
        product = graph.call(Multiply, &[product, factors]);
    }
    product
}

fn radial(graph: &mut Graph, shape: Shape, squares: Term) -> Term {
    match shape {
        Shape::Gaussian => {
            let factor = graph.number(-0.5);
            let exponents = graph.call(Multiply, &[factor, squares]);
            graph.call(Exp, &[exponents])
        }
        Shape::ThinPlate => {
            // At a center the logarithm must stay finite, in single precision too.
            let least = graph.number(1e-30);
            let positive = graph.call(Max, &[squares, least]);
            let logarithms = graph.call(Log, &[positive]);
            let half = graph.number(0.5);
            let halves = graph.call(Multiply, &[half, squares]);
            graph.call(Multiply, &[halves, logarithms])
        }
    }
}
