//! What a search leaves behind for the report and the audit.

use serde::{Deserialize, Serialize};

use super::choice::Team;
use super::judge::Judged;
use super::runs::play;
use crate::numerics::model::Member;

/// The record of a search.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// Every candidate that did not diverge.
    pub candidates: Vec<Tried>,
    /// The winner's error on held-out rows.
    pub validation_nrmse: f64,
    /// The best linear candidate's.
    pub linear_nrmse: Option<f64>,
    /// The most steps of a run, if candidates were not judged by free runs.
    pub horizon: Option<usize>,
    /// For each fold, what gave `validation_nrmse`: the root of the mean of their mean squared errors.
    pub winners: Vec<Witness>,
    /// The same for `linear_nrmse`.
    pub linear: Vec<Witness>,
}

/// One candidate on one fold.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tried {
    /// The length of its state.
    pub order: usize,
    /// The number of its observables.
    pub observables: usize,
    /// The number of its free coefficients.
    pub coefficients: usize,
    /// Its validation error.
    pub nrmse: f64,
}

/// Members that never saw some rows, and the free runs that scored their mean there.
///
/// Rows are counted through the data's pieces, one after another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    /// They share the model's scaling and dead times.
    pub members: Vec<Member>,
    /// The rows whose errors count, each stretch as `[first, end]`.
    pub held: Vec<[usize; 2]>,
    /// The runs.
    pub runs: Vec<WitnessRun>,
}

/// A run without measurements.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WitnessRun {
    /// The earliest row that a late input may come from; before it, that row's value stands.
    pub known_from: usize,
    /// The rows predicted, as `[first, end]`.
    pub rows: [usize; 2],
    /// Each member's state at the first of them.
    pub states: Vec<Vec<f64>>,
}

impl Tried {
    pub(super) fn of(judged: &Judged) -> Option<Tried> {
        let member = &judged.candidate.member;
        judged.score.error().is_finite().then(|| Tried {
            order: member.order(),
            observables: member.observables(),
            coefficients: judged.candidate.size(),
            nrmse: judged.score.error().sqrt(),
        })
    }
}

impl Witness {
    /// The fold's record must come from compacted data.
    pub(super) fn of(team: &Team) -> Witness {
        let Team { fold, members } = team;
        let record = fold.record;
        let in_data =
            |first: usize, end: usize| [record.origin(first), record.origin(first) + end - first];
        let runs = fold.runs();
        let mut recorded: Vec<WitnessRun> = Vec::new();
        for run in &runs {
            let known_from = record.origins[record.piece_of(run.window.start)];
            recorded.push(WitnessRun {
                known_from,
                rows: in_data(run.window.end, run.end),
                states: Vec::new(),
            });
        }
        let members: Vec<Member> = members
            .iter()
            .map(|judged| judged.confined.clone())
            .collect();
        for member in &members {
            let mut waiting = recorded.iter_mut();
            let begin = |state: &[f64]| {
                if let Some(run) = waiting.next() {
                    run.states.push(state.to_vec());
                }
            };
            play(member, record, &runs, begin, |_, _, _| ());
        }
        Witness {
            members,
            held: fold
                .held
                .iter()
                .map(|rows| in_data(rows.start, rows.end))
                .collect(),
            runs: recorded,
        }
    }
}
