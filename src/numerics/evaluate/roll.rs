//! Runs a model freely from many starts at once.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::numerics::algebra::block::Block;
use crate::numerics::model::{StateSpace, gather_inputs};
use crate::numerics::{Data, Matrix, Model};

/// One rollout.
#[derive(Debug, Clone)]
pub(crate) struct Start {
    /// The rows that set the state. The first prediction is of the row after them.
    pub window: Range<usize>,
    /// How many rows are predicted.
    pub steps: usize,
}

impl Start {
    /// The rows that are predicted.
    pub fn predicted(&self) -> Range<usize> {
        self.window.end..self.window.end + self.steps
    }
}

/// A free run over each piece that is longer than its warm-up.
pub(crate) fn free_starts(
    system: &dyn StateSpace,
    data: &Data,
    warmup: Option<usize>,
) -> Result<Vec<Start>> {
    let history = |rows: usize| {
        warmup
            .unwrap_or_else(|| system.history(rows))
            .max(system.least_history())
    };
    let mut starts = Vec::new();
    for piece in data.pieces() {
        let known = history(piece.rows);
        if piece.rows > known {
            starts.push(Start {
                window: piece.start..piece.start + known,
                steps: piece.rows - known,
            });
        }
    }
    let longest = data.longest_piece();
    ensure!(
        !starts.is_empty(),
        Data: "too few rows: a prediction needs {} in a row, and the longest stretch has {longest}",
        history(longest).saturating_add(1)
    );
    Ok(starts)
}

/// Consecutive rows of one free run, from each of which a rollout starts.
#[derive(Clone)]
pub(crate) struct Origins<'a> {
    run: &'a Start,
    first_predicted: Range<usize>,
}

/// Every row of the free runs as a start, in groups of at most `lanes`.
pub(crate) fn groups(runs: &[Start], lanes: usize) -> Vec<Vec<Origins<'_>>> {
    let mut groups = Vec::new();
    let mut group = Vec::new();
    let mut room = lanes;
    for run in runs {
        let mut rows = run.predicted();
        while !rows.is_empty() {
            let taken = rows.len().min(room);
            group.push(Origins {
                run,
                first_predicted: rows.start..rows.start + taken,
            });
            rows.start += taken;
            room -= taken;
            if room == 0 {
                groups.push(std::mem::take(&mut group));
                room = lanes;
            }
        }
    }
    if !group.is_empty() {
        groups.push(group);
    }
    groups
}

/// A rollout of at most `steps` from each row of a group, longest first.
pub(crate) fn every_start(group: &[Origins], steps: usize) -> Vec<Start> {
    let mut starts = Vec::new();
    for Origins {
        run,
        first_predicted,
    } in group
    {
        for row in first_predicted.clone() {
            starts.push(Start {
                window: run.window.start..row,
                steps: steps.min(run.predicted().end - row),
            });
        }
    }
    starts.sort_by_key(|start| std::cmp::Reverse(start.steps));
    starts
}

/// Calls `visit` with each step's count, the rows reached, and the predictions there. `starts` come
/// longest first, so that those still running are the leading lanes.
pub(crate) fn roll(
    system: &dyn StateSpace,
    data: &Data,
    starts: &[Start],
    mut visit: impl FnMut(usize, &[usize], &Block),
) {
    let windows: Vec<Range<usize>> = starts.iter().map(|start| start.window.clone()).collect();
    let mut rows: Vec<usize> = windows.iter().map(|window| window.end).collect();
    let mut inputs = Block::new(data.layout.inputs.len(), rows.len());
    let mut outputs = Block::new(system.outputs(), rows.len());
    let mut batch = system.batch(rows.len());
    batch.estimate(data, &windows);
    for step in 1.. {
        gather_inputs(data, &rows, &mut inputs);
        batch.output(&inputs, &mut outputs);
        visit(step, &rows, &outputs);
        if starts[0].steps == step {
            return;
        }
        while starts[rows.len() - 1].steps == step {
            rows.pop();
            batch.set_lanes(rows.len());
            inputs.set_lanes(rows.len());
        }
        batch.step(&inputs, None);
        for row in &mut rows {
            *row += 1;
        }
    }
}

/// The measured and the predicted states of a free run over the longest piece, for at most `steps` steps.
pub fn free_run(
    model: &Model,
    data: &Data,
    rollout: super::Rollout,
    steps: usize,
) -> Result<[Matrix; 2]> {
    let evaluation = super::Evaluation {
        rollouts: vec![rollout],
        ..Default::default()
    };
    evaluation.longest_run(model, data, steps)
}

impl super::Evaluation {
    /// The measured and the predicted states of this evaluation's longest free run, for at most
    /// `steps` steps.
    pub fn longest_run(&self, model: &Model, data: &Data, steps: usize) -> Result<[Matrix; 2]> {
        ensure!(
            model.has_outputs(),
            "simplex coordinates have no state read-out"
        );
        let data = &*model.usable(data)?;
        let system = model.rolled(self.rollouts(model)[0], self.projection)?;
        let mut starts = free_starts(&*system, data, self.warmup)?;
        starts.sort_by_key(|start| std::cmp::Reverse(start.steps));
        let start = Start {
            steps: starts[0].steps.min(steps.max(1)),
            ..starts[0].clone()
        };
        let mut predicted = Matrix::zeros(start.steps, system.outputs());
        roll(
            &*system,
            data,
            std::slice::from_ref(&start),
            |step, _, outputs| {
                for (j, value) in outputs.lane(0).enumerate() {
                    predicted[(step - 1, j)] = value;
                }
            },
        );
        let measured = predicted.map(|k, j, _| data.columns[j][start.window.end + k]);
        Ok([measured, predicted])
    }
}
