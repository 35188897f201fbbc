//! What predictions are compared with.

use std::borrow::Cow;

use rayon::prelude::*;

use crate::error::{Result, ensure};
use crate::numerics::algebra::block::Block;
use crate::numerics::dictionary::Classification;
use crate::numerics::lift::embedding::{self, Stretch};
use crate::numerics::lift::transitions::{BATCH, Lifter, SIMPLEX_BATCH};
use crate::numerics::{Data, Lift, Model};

pub(super) struct Targets<'a> {
    /// A column for each coordinate, indexed like the data's; NaN for a missing reading.
    pub columns: Cow<'a, [Vec<f64>]>,
    /// Maps predicted states to those coordinates, where they are not the model's own.
    through: Option<&'a Lift>,
    pub on_simplex: bool,
    /// One target, subtracted before squaring so that the variance does not cancel.
    pub shift: Vec<f64>,
}

impl<'a> Targets<'a> {
    /// `rows` are some of those that will be predicted.
    pub fn new(
        model: &'a Model,
        data: &'a Data,
        target: Option<&'a Lift>,
        rows: std::ops::Range<usize>,
    ) -> Result<Self> {
        let own = if model.has_outputs() {
            None
        } else {
            Some(&*model.lifted()?.lift)
        };
        if let Some(target) = target {
            check_target(target, own, data)?;
        }
        let lift = own.or(target);
        let columns = match lift {
            Some(lift) => Cow::Owned(coordinates(lift, &data.complete())?),
            None => Cow::Borrowed(&data.columns[..data.layout.states.len()]),
        };
        let first_reading =
            |column: &Vec<f64>| column[rows.clone()].iter().copied().find(|x| !x.is_nan());
        Ok(Targets {
            shift: columns
                .iter()
                .map(|column| first_reading(column).unwrap_or(0.0))
                .collect(),
            through: target.filter(|_| own.is_none()),
            on_simplex: lift.is_some_and(Lift::is_simplex),
            columns,
        })
    }

    /// Predictions in the targets' coordinates, if they are not in them already.
    pub fn mapped(&self, predicted: &Block) -> Option<Block> {
        let lift = self.through?;
        let mut mapped = Block::new(lift.features(), predicted.lanes());
        lift.apply(predicted, &mut mapped, &mut Classification::default());
        // Bounded coordinates would hide a state that ran away.
        for lane in 0..predicted.lanes() {
            if predicted.lane(lane).any(|x| x.is_nan() || x.abs() > 1e30) {
                mapped.row_mut(0)[lane] = f64::NAN;
            }
        }
        Some(mapped)
    }
}

/// `own` is the lift of a model that predicts only its own coordinates.
fn check_target(target: &Lift, own: Option<&Lift>, data: &Data) -> Result<()> {
    target.layout.ensure_matches(&data.layout)?;
    match own {
        Some(own) => ensure!(
            postcard::to_vec(target).ok() == postcard::to_vec(own).ok(),
            "the model has no state read-out, so it cannot predict another lift"
        ),
        None => ensure!(
            target.embedding.dimension() == target.embedding.states,
            "a `target` lift may not have delays or feedthrough"
        ),
    }
    Ok(())
}

/// The features of every row that has them, by column.
fn coordinates(lift: &Lift, data: &Data) -> Result<Vec<Vec<f64>>> {
    let mut columns = vec![vec![f64::NAN; data.columns[0].len()]; lift.features()];
    let capacity = if lift.is_simplex() {
        SIMPLEX_BATCH
    } else {
        BATCH
    };
    let lift_batch = |batch: &Vec<Stretch>| {
        let mut lifter = Lifter::new(lift, data, capacity);
        lifter.lift(batch, 1);
        lifter.lifted
    };
    let batches = embedding::batches(&lift.runs(data)?, capacity, 1);
    for batches in batches.chunks(64 * BATCH / capacity) {
        let blocks: Vec<Block> = batches.par_iter().map(lift_batch).collect();
        for (batch, lifted) in batches.iter().zip(blocks) {
            for (i, column) in columns.iter_mut().enumerate() {
                let values = lifted.row(i);
                ensure!(values.iter().all(|x| x.is_finite()), Data: "the dictionary is undefined on some of this data");
                let rows = batch
                    .iter()
                    .flat_map(|run| run.start..=run.start + run.transitions);
                for (row, &value) in rows.zip(values) {
                    column[row] = value;
                }
            }
        }
    }
    Ok(columns)
}
