//! Rollouts of a model against measured data.

mod errors;
pub(crate) mod roll;
mod targets;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::errors::Errors;
pub use self::roll::free_run;
use self::roll::{Origins, Start, every_start, free_starts, groups, roll};
use self::targets::Targets;
use super::algebra::parallel::tree_reduce;
use super::model::StateSpace;
pub use super::model::{Projection, Rollout};
use super::{Data, Lift, Model};
use crate::error::{Result, ensure};
use crate::param;
use crate::table::record;

/// A rollout has diverged once its error exceeds the spread of the measured values this many times.
pub(crate) const DIVERGED: f64 = 1e6;
/// Rollouts that advance together.
pub(crate) const LANES: usize = 256;

/// Which errors to measure.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evaluation {
    /// Steps ahead, each measured from every start.
    #[serde(default = "one_step")]
    pub horizons: Vec<usize>,
    /// Also runs freely from the start of each episode, and again after each gap.
    #[serde(default = "param::yes")]
    pub free_run: bool,
    /// Leading rows whose measurements set the model's state and are not scored. Default: what the longest delay line in the sweep needs; for an identified model 50, or a third of a short episode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warmup: Option<usize>,
    /// Default: `relift`, or `lifted` for coordinates with no state read-out.
    #[serde(default)]
    pub rollouts: Vec<Rollout>,
    /// For simplex coordinates.
    #[serde(default)]
    pub projection: Projection,
}

fn one_step() -> Vec<usize> {
    vec![1]
}

impl Default for Evaluation {
    fn default() -> Self {
        Evaluation {
            horizons: one_step(),
            free_run: true,
            warmup: None,
            rollouts: Vec::new(),
            projection: Projection::None,
        }
    }
}

record! {
    /// The error of one rollout at one horizon.
    pub struct Score keys 3 {
        /// `relift` or `lifted`.
        rollout: String,
        /// `ahead` or `free-run`.
        mode: String,
        /// Steps ahead; empty for a free run.
        horizon: Option<usize>,
        /// Root mean square over samples and coordinates, in raw units; infinite if diverged.
        rmse: f64,
        /// The same for each coordinate.
        rmse_by_state: Vec<f64>,
        /// One minus the squared error over that of the targets' mean: averaged over the states, or pooled over simplex coordinates.
        r2: f64,
        /// The squared error over the targets' squared norm.
        relative_error: f64,
        /// Whether an error overflowed, or passed a million times its coordinate's standard deviation.
        diverged: bool,
        /// The number of predictions.
        samples: usize,
        /// The mean distance of predicted simplex coordinates from the simplex.
        simplex_violation: Option<f64>,
        /// Each varying coordinate's RMSE over its standard deviation, then their root mean square. Compare models by this.
        nrmse: f64,
        /// For each coordinate, 100 times one minus that ratio.
        fit_by_state: Vec<f64>,
        /// The mean length of the free runs, in steps.
        run_length: Option<f64>,
        /// `r2` pooled over raw units, so that the column with the largest numbers decides it.
        pooled_r2: f64,
    }
}

impl Evaluation {
    /// Refuses what no data could satisfy.
    pub fn validate(&self) -> Result<()> {
        ensure!(!self.horizons.contains(&0), "a horizon must be at least 1");
        ensure!(
            self.free_run || !self.horizons.is_empty(),
            "with no horizon and no free run there is nothing to measure"
        );
        Ok(())
    }

    /// A score for each rollout and horizon, then its free run. With `target`, errors are in that
    /// lift's coordinates.
    pub fn run(&self, model: &Model, data: &Data, target: Option<&Lift>) -> Result<Vec<Score>> {
        self.validate()?;
        let data = &*model.usable(data)?;
        let rollouts = self.rollouts(model);
        let mut systems = Vec::new();
        for &rollout in &rollouts {
            systems.push(model.rolled(rollout, self.projection)?);
        }
        let runs = free_starts(&*systems[0], data, self.warmup)?;
        let longest = runs.iter().map(|run| run.steps).max().unwrap_or(0);
        let furthest = self.horizons.iter().copied().max().unwrap_or(0);
        ensure!(
            furthest <= longest,
            Data: "too few rows for horizon {furthest}: the longest stretch of the data has {longest} transitions"
        );
        let targets = Targets::new(model, data, target, runs[0].predicted())?;

        let mut scores = Vec::new();
        for (system, rollout) in systems.iter().zip(rollouts) {
            let trial = Trial {
                system: &**system,
                data,
                targets: &targets,
                runs: &runs,
            };
            let (ahead, free) = rayon::join(
                || trial.ahead(&self.horizons),
                || self.free_run.then(|| trial.free()),
            );
            let rollout = if rollout == Rollout::Relift {
                "relift"
            } else {
                "lifted"
            };
            let named = |errors: &Errors, mode: &str| Score {
                rollout: rollout.into(),
                mode: mode.into(),
                ..errors.score(&targets)
            };
            for (errors, &horizon) in ahead.iter().zip(&self.horizons) {
                scores.push(Score {
                    horizon: Some(horizon),
                    ..named(errors, "ahead")
                });
            }
            if let Some(errors) = free {
                let mut score = named(&errors, "free-run");
                score.run_length = Some(score.samples as f64 / runs.len() as f64);
                scores.push(score);
            }
        }
        Ok(scores)
    }

    fn rollouts(&self, model: &Model) -> Vec<Rollout> {
        match &self.rollouts[..] {
            [] if model.has_outputs() => vec![Rollout::Relift],
            [] => vec![Rollout::Lifted],
            given => given.to_vec(),
        }
    }
}

/// One rollout of one model on one data set.
struct Trial<'a> {
    system: &'a dyn StateSpace,
    data: &'a Data,
    targets: &'a Targets<'a>,
    runs: &'a [Start],
}

impl Trial<'_> {
    /// The errors at each horizon, from every start.
    fn ahead(&self, horizons: &[usize]) -> Vec<Errors> {
        let Some(&furthest) = horizons.iter().max() else {
            return Vec::new();
        };
        let of_groups = |groups: &[Vec<Origins>]| {
            let mut all = vec![Errors::new(self.targets); horizons.len()];
            for group in groups {
                roll(
                    self.system,
                    self.data,
                    &every_start(group, furthest),
                    |step, rows, predicted| {
                        for (errors, &horizon) in all.iter_mut().zip(horizons) {
                            if horizon == step {
                                errors.add(self.targets, rows, predicted);
                            }
                        }
                    },
                );
            }
            all
        };
        let merge = |mut ours: Vec<Errors>, theirs: Vec<Errors>| {
            for (ours, theirs) in ours.iter_mut().zip(&theirs) {
                ours.merge(theirs);
            }
            ours
        };
        tree_reduce(&groups(self.runs, LANES), 4, &of_groups, &merge)
    }

    fn free(&self) -> Errors {
        let mut runs = self.runs.to_vec();
        runs.sort_by_key(|run| std::cmp::Reverse(run.steps));
        let of_runs = |runs: &[Start]| {
            let mut errors = Errors::new(self.targets);
            roll(self.system, self.data, runs, |_, rows, predicted| {
                errors.add(self.targets, rows, predicted)
            });
            errors
        };
        let merge = |mut ours: Errors, theirs: Errors| {
            ours.merge(&theirs);
            ours
        };
        tree_reduce(&runs, 64, &of_runs, &merge)
    }
}
