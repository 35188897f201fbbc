//! Claimed eigenvalues, of a fit or of a `spectrum` stage.

use faer::c64;

use super::{Comparison, Examiner, TOLERANCE, standardized};
use crate::audit::checklist::lock;
use crate::audit::plain::eigenvalues::misfit;
use crate::audit::plain::{Vectors, combination, rows_of, transposed};
use crate::engine::Node;
use crate::error::{Result, ensure};
use crate::numerics::identify::plant_slopes;
use crate::numerics::{Design, Model};

/// `operator` must be in coordinates that no unit scales.
fn check_eigenvalues<'a>(
    examiner: &Examiner<'a>,
    row: &mut Comparison<'a>,
    operator: Vectors,
    values: &[c64],
) {
    let descends = |pair: &[c64]| pair[1].norm() <= pair[0].norm() * (1.0 + TOLERANCE);
    if values.len() != operator.len() || !values.windows(2).all(descends) {
        let cause = "its eigenvalues are not one for each state, largest first";
        return row.note(f64::INFINITY, || cause.into());
    }
    let misfit = misfit(operator, values, TOLERANCE);
    let radius = values[0].norm();
    row.note(misfit.unexplained, || {
        format!("its eigenvalues, with the spectral radius {radius}, are not those of the model")
    });
    if misfit.excused > 0.0 {
        lock(&examiner.ill_conditioned).insert(&row.node.stage.name);
    }
}

/// Checks a model's columns `eigenvalues` and `spectral_radius`, and returns the radius.
pub(super) fn check_listed<'a>(
    examiner: &Examiner<'a>,
    row: &mut Comparison<'a>,
    operator: Vectors,
) -> f64 {
    let value = |pair: &Vec<f64>| match pair[..] {
        [real, imaginary] => c64::new(real, imaginary),
        _ => c64::from(f64::NAN),
    };
    let values: Vec<c64> = row.matrix("eigenvalues").iter().map(value).collect();
    check_eigenvalues(examiner, row, operator, &values);
    let radius = values.iter().map(|value| value.norm()).fold(0.0, f64::max);
    row.compare("spectral_radius", radius, 1e-10);
    radius
}

/// The matrix whose eigenvalues a `spectrum` lists.
fn operator(source: Node, model: &Model) -> Result<Vectors> {
    if let Some(latent) = model.latent() {
        return Ok(rows_of(&plant_slopes(model, latent)?));
    }
    let lifted = model.lifted()?;
    let a = rows_of(&lifted.a());
    if let Some(training) = &lifted.training {
        // On the subspace that simplex coordinates span.
        let span = rows_of(&training.span);
        let image: Vectors = a.iter().map(|row| combination(&span, row)).collect();
        return Ok(transposed(&span)
            .iter()
            .map(|axis| combination(&image, axis))
            .collect());
    }
    // A similarity changes no eigenvalue, so these scales need no check.
    let design = source.required("design")?.get::<Design>()?;
    let mut scales = vec![0.0; design.scale.len()];
    for &j in &design.active {
        scales[j] = design.scale[j];
    }
    Ok(standardized(&a, &scales))
}

pub(super) fn check<'a>(examiner: &Examiner<'a>, node: Node<'a>) -> Result<()> {
    let source = node.required("model")?;
    let model = source.get::<Model>()?;
    let mut rows = examiner.rows(node)?;
    ensure!(!rows.is_empty(), Format: "it lists no eigenvalues");
    let cycle = std::f64::consts::TAU * model.layout.dt.unwrap_or(1.0);
    let mut values = Vec::new();
    for row in &mut rows {
        let value = c64::new(row.number("real"), row.number("imaginary"));
        row.compare("modulus", value.norm(), 1e-10);
        row.compare("frequency", value.arg().abs() / cycle, 1e-10 / cycle);
        values.push(value);
    }
    check_eigenvalues(examiner, &mut rows[0], operator(source, &model)?, &values);
    for row in rows {
        examiner.conclude(row);
    }
    Ok(())
}
