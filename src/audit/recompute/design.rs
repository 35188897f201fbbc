//! One pass over a design's data, which serves all its certificates and fits.

use rayon::prelude::*;

use super::fit::Claimed;
use super::{Examiner, Subject, certificate};
use crate::audit::plain::Draws;
use crate::audit::plain::regression::{Columns, Target};
use crate::audit::plain::svd::{Svd, singular_values};
use crate::engine::Node;
use crate::error::Result;
use crate::numerics::{Data, Design, Lift};
use crate::stages::regression_of;

/// Up to so many rows of a model are each checked alone.
const SINGLE_ROWS: usize = 96;
/// Of more, so many random mixtures are checked. A wrong row shows in each.
const MIXTURES: usize = 4;
/// About so many coefficients of fits are held at once.
const HELD: usize = 1 << 20;

/// A design as the second implementation sees it.
pub(super) struct Regression<'a> {
    pub lift: &'a Lift,
    pub data: &'a Data,
    pub targets: Vec<Target>,
    pub columns: Columns,
}

/// What the fits are checked on. The mixtures follow from the fits, so that no edit can aim past them.
fn targets<'a>(examiner: &Examiner<'a>, lift: &Lift, fits: &[Node<'a>]) -> Result<Vec<Target>> {
    let features = lift.features();
    if fits.is_empty() {
        return Ok(Vec::new());
    }
    if features <= SINGLE_ROWS {
        return Ok((0..features).map(Target::Feature).collect());
    }
    let mut seed = Vec::new();
    for &fit in fits {
        let claim = examiner.records.of(examiner.run.graph, fit)?.claim;
        seed.extend(claim.table.iter().flat_map(blake3::Hash::as_bytes));
    }
    let mut draws = Draws::new(&seed);
    // The first implementation's scales only weigh the features, so that no unit drowns the others.
    let design = fits[0].required("design")?.get::<Design>()?;
    let weight = |(j, draw): (usize, f64)| {
        let size = design.scale[j] + 1e-3 * design.mean[j].abs();
        if size > 1e-90 && !lift.is_simplex() {
            draw / size
        } else {
            draw
        }
    };
    let mixture = |_| {
        Target::Mixture(
            draws
                .take(features)
                .into_iter()
                .enumerate()
                .map(weight)
                .collect(),
        )
    };
    let states = (0..lift.embedding.states.min(SINGLE_ROWS)).map(Target::Feature);
    Ok(states.chain((0..MIXTURES).map(mixture)).collect())
}

impl Regression<'_> {
    /// Checks some fits, and returns the regressors' singular values, which that finds on the way.
    fn check_fits<'a>(&self, examiner: &Examiner<'a>, nodes: &[Node<'a>]) -> Result<Vec<f64>> {
        let mut fits = Vec::new();
        for &node in nodes {
            fits.push(Claimed::of(self, examiner.only_row(node)?)?);
        }
        let regressors = self.lift.regressors();
        let svd = Svd::of(
            self.columns.standardized(0..regressors),
            self.columns.centered[regressors..].to_vec(),
            fits.iter().flat_map(Claimed::gains).collect(),
        );
        for (fit, gains) in fits.into_iter().zip(svd.rights.chunks(self.targets.len())) {
            examiner.conclude(fit.check(examiner, &svd, gains)?);
        }
        Ok(svd.values)
    }
}

/// The `certify` and `fit` nodes of one design.
pub(super) fn check<'a>(examiner: &Examiner<'a>, nodes: &[Node<'a>]) -> Result<()> {
    let is_fit = |node: &&Node| Subject::of(**node) == Some(Subject::Fit);
    let (fits, certificates): (Vec<Node>, Vec<Node>) = nodes.iter().partition(is_fit);
    let source = regression_of(nodes[0].required("design")?)?;
    let lift = &*source.lift;
    let data = &*source.data()?;
    let targets = targets(examiner, lift, &fits)?;
    let regression = Regression {
        columns: Columns::of_design(lift, data, &targets)?,
        lift,
        data,
        targets,
    };
    let together = (HELD / lift.regressors().pow(2)).clamp(4, 64);
    let decompositions = fits
        .par_chunks(together)
        .map(|fits| regression.check_fits(examiner, fits));
    let values = decompositions
        .try_reduce_with(|first, _| Ok(first))
        .transpose()?;
    if certificates.is_empty() {
        return Ok(());
    }
    let decompose = || singular_values(regression.columns.standardized(0..lift.regressors()));
    let figures = certificate::Figures::of(&regression, values.unwrap_or_else(decompose))?;
    for node in certificates {
        let mut row = examiner.only_row(node)?;
        figures.compare(&mut row)?;
        examiner.conclude(row);
    }
    Ok(())
}
