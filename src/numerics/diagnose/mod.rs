//! Whether to trust a model, what limits its fit, and what to do next.
//!
//! docs/diagnosis.md states each test and its false-alarm rate.

mod advice;
mod correlation;
mod history;
mod linear;
mod loops;
mod novelty;
mod pictures;
mod regression;
mod residual;
mod response;
mod runs;
mod stability;
mod trace;

use std::sync::Arc;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::advice::{Adviser, Limit, Warning};
pub(crate) use self::correlation::Correlogram;
use self::history::Signal;
pub(crate) use self::linear::Linear;
use self::loops::{Feedback, Record, VISIBLE_GROWTH};
use self::novelty::{Excitation, Excursion};
pub(crate) use self::pictures::{Pictures, Prediction};
use self::regression::Gain;
use self::residual::{Cause, MATERIAL, Residual, Structure};
pub(crate) use self::response::{Estimate, Estimates, Response, Responses};
use self::runs::{Accuracy, Runs};
pub(crate) use self::stability::Doubt;
use self::stability::Stability;
pub(crate) use self::trace::{Overview, Trace};
use super::{Data, Model, Piece, statistics};
use crate::error::{Result, ensure};
use crate::table::{self, Table, record};

/// The most often that each test finds what is not there.
const FALSE_ALARMS: f64 = 0.01;
/// Fewer readings than this are not tested.
const FEWEST_SAMPLES: usize = 64;
/// The most inputs, and the most outputs, that serve as regressors.
const MOST_SIGNALS: usize = 24;
/// The most training rows that the tests of feedback and stability read.
const MOST_TRAINING_ROWS: usize = 200_000;
/// The fits, in percent, from which an output is `fair`, is `good`, and has no limit.
const FAIR: f64 = 50.0;
const GOOD: f64 = 80.0;
const UNLIMITED: f64 = 95.0;
/// A run that merely loses track of a chaotic plant fits about -41%. Below this it has run away.
const RUN_AWAY: f64 = -100.0;

/// How to diagnose.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Diagnose {
    /// Leading rows whose measurements set the model's state and are not scored. Default: as in `evaluate`.
    pub warmup: Option<usize>,
    /// Restarts from the measurements after this many steps. Default: never, but an unstable model after the time in which it doubles an error.
    pub horizon: Option<usize>,
}

record! {
    /// How far one output's prediction can be trusted, and why not further.
    pub struct Verdict keys 1 {
        /// The output.
        state: String,
        /// 100 times one minus its RMSE over its standard deviation.
        fit: f64,
        /// `good` from a fit of 80, `fair` from 50, else `poor`.
        grade: String,
        /// What holds the fit back: `none`, `data`, `structure`, `disturbance` or `noise`.
        limit: String,
        /// Whether the inputs react to the outputs.
        feedback: bool,
        /// Whether the model is unstable at its operating point, beyond its uncertainty.
        unstable: bool,
        /// Whether the grade is at least `fair`, and the model is as stable as the plant.
        usable: bool,
        /// What to do.
        advice: String,
        /// A reason to distrust the whole model, whatever its fit.
        warning: Option<String>,
        /// The root mean square error.
        rmse: f64,
        /// The output's unit, if the log states one.
        unit: Option<String>,
        /// The length of the runs that were scored; empty for free runs.
        horizon: Option<usize>,
        /// The number of readings that were predicted.
        samples: usize,
        /// The share of them within the model's 90% band, if it has one.
        coverage: Option<f64>,
        /// The share of the squared error that the inputs explain; 0 unless beyond chance.
        explained_by_inputs: f64,
        /// The share that the error's own past explains; 0 unless beyond chance.
        explained_by_past: f64,
        /// The largest ratio of held-out to training energy, over directions of the inputs' history.
        novelty: Option<f64>,
        /// The largest modulus of a pole at the operating point.
        spectral_radius: f64,
    }
}

/// A verdict for each output, and what a report draws.
#[derive(Debug, Clone)]
pub struct Diagnosis {
    /// In the order of the model's outputs.
    pub verdicts: Vec<Verdict>,
    pub(crate) pictures: Pictures,
}

impl Diagnosis {
    /// The verdicts, a row each.
    pub fn table(&self) -> Table {
        let verdicts = self.verdicts.iter().cloned();
        Table {
            columns: <Verdict as table::Record>::columns(),
            rows: verdicts.map(table::Record::cells).collect(),
        }
    }
}

/// What all outputs' verdicts rest on.
struct Evidence<'a> {
    model: &'a Model,
    data: &'a Data,
    inputs: Vec<Signal>,
    runs: Runs,
    horizon: Option<usize>,
    stability: Stability,
    has_feedback: bool,
    excitation: Option<Excitation>,
    warning: Option<Warning>,
}

/// What the tests found in one output's residual.
#[derive(Default)]
struct Tests {
    residual: Option<Residual>,
    structure: Option<Structure>,
    /// The share that its own past explains.
    persistence: f64,
}

impl Diagnose {
    /// Refuses parameters that are out of range.
    pub fn validate(&self) -> Result<()> {
        ensure!(self.horizon != Some(0), "`horizon` must be 1 or more");
        Ok(())
    }

    /// Judges `model` on `held_out` data. Without its `training` data, no uncertainty is known,
    /// and the limit `data` is found only where a column leaves its training range.
    pub fn run(
        &self,
        model: &Model,
        held_out: &Data,
        training: Option<&Data>,
    ) -> Result<Diagnosis> {
        self.validate()?;
        let system = model.state_space()?;
        let data = &own_rows(model, held_out)?;
        let training = training.map(|data| own_rows(model, data)).transpose()?;
        let training = training.as_ref();

        let doubt = Doubt::of(model, training);
        let stability = Stability::of(model, &doubt, training.unwrap_or(data));
        let mut horizon = self.horizon;
        let mut runs = Runs::of(&*system, data, self.warmup, horizon)?;
        let fits = (0..system.outputs()).map(|output| runs.accuracy(data, output).fit);
        let worst_fit = fits.fold(f64::INFINITY, f64::min);
        // An unstable operating point may lie within a cycle that free runs follow well.
        let needs_horizon = horizon.is_none() && stability.is_unstable && worst_fit < FAIR;
        if needs_horizon {
            horizon = Some(
                stability
                    .doubling_time()
                    .min(data.longest_piece() / 8)
                    .max(1),
            );
            runs = Runs::of(&*system, data, self.warmup, horizon)?;
        }

        let both = joined(training.map(leading_rows).as_ref(), data);
        let record = Record::of(&both);
        let simulated = match stability.is_unstable {
            true => Vec::new(),
            false => simulated(&both, &Runs::of(&*system, &both, None, None)?),
        };
        let Feedback { reacting, tied } = record.feedback(&simulated);
        let mut has_feedback =
            !reacting.is_empty() || !tied.is_empty() && !stability.has_feedthrough;
        let may_be_in_a_loop = has_feedback || !tied.is_empty();
        let mut warning = None;
        if stability.radius <= 1.0 && may_be_in_a_loop {
            warning = record.unstable_pole().map(Warning::ErasedPole);
        } else if needs_horizon && !may_be_in_a_loop && !model.layout.commands().is_empty() {
            let should_show = stability.radius.powf(data.longest_piece() as f64) > VISIBLE_GROWTH;
            if record.unstable_pole().is_some() {
                // An unstable plant that stays bounded is in a loop, however faint its trace.
                has_feedback = true;
            } else if should_show && worst_fit < RUN_AWAY {
                warning = Some(Warning::InventedPole(stability.radius));
            } else {
                warning = Some(Warning::ShortRange(stability.radius));
            }
        }

        let inputs = data.columns[system.outputs()..].iter().take(MOST_SIGNALS);
        let evidence = Evidence {
            model,
            data,
            inputs: inputs.map(|column| Signal::standardized(column)).collect(),
            runs,
            horizon,
            stability,
            has_feedback,
            excitation: training.and_then(|training| Excitation::of(training, data)),
            warning: warning.or(tied.first().copied().map(Warning::Tied)),
        };
        let outputs = (0..system.outputs()).into_par_iter();
        let (verdicts, predictions): (Vec<_>, Vec<_>) =
            outputs.map(|output| evidence.judge(output)).unzip();
        let whole = joined(training, data);
        let pictures = Pictures {
            layout: model.layout.clone(),
            horizon,
            breaks: trace::breaks(data),
            predictions: predictions.into_iter().flatten().collect(),
            overview: Overview::of(&whole, training.map(|data| data.columns[0].len())),
            // A model with no finite slope has no responses to draw, but it has a verdict.
            responses: Responses::of(model, &doubt, whole.longest_piece()).unwrap_or_default(),
        };
        Ok(Diagnosis { verdicts, pictures })
    }
}

/// The rows that the model can run on, in columns that hold nothing else.
fn own_rows(model: &Model, data: &Data) -> Result<Data> {
    let mut own = model.usable(data)?.compacted();
    own.layout = Arc::clone(&model.layout);
    Ok(own)
}

fn leading_rows(data: &Data) -> Data {
    let cut = |piece: &Piece| Piece {
        rows: piece
            .rows
            .min(MOST_TRAINING_ROWS.saturating_sub(piece.start)),
        ..*piece
    };
    let pieces = data.pieces().iter().map(cut);
    data.with_pieces(pieces.filter(|piece| piece.rows > 0).collect())
}

fn joined(training: Option<&Data>, held_out: &Data) -> Data {
    let Some(training) = training else {
        return held_out.clone();
    };
    let mut both = training.compacted();
    both.append(held_out, 0);
    both
}

/// Each output of a free run; in the rows that set the state, the measured one.
fn simulated(data: &Data, runs: &Runs) -> Vec<Signal> {
    let signal = |(predicted, measured): (&Vec<f64>, &Vec<f64>)| {
        let pairs = trace::in_sight(predicted, measured)
            .into_iter()
            .zip(measured);
        let known = pairs.map(|(model, &reading)| if model.is_nan() { reading } else { model });
        Signal::standardized(&known.collect::<Vec<_>>())
    };
    let outputs = runs.predicted.iter().zip(&*data.columns);
    outputs.take(MOST_SIGNALS).map(signal).collect()
}

impl Evidence<'_> {
    fn judge(&self, output: usize) -> (Verdict, Option<Prediction>) {
        let layout = &self.model.layout;
        let name = &layout.states[output];
        let accuracy = self.runs.accuracy(self.data, output);
        let errors = self.runs.residual(self.data, output);
        let tests = self.test(output, accuracy, &errors);
        let limit = self.limit(output, accuracy, &errors, &tests);
        let grade = match accuracy.fit {
            GOOD.. => "good",
            FAIR.. => "fair",
            _ => "poor",
        };
        let fatal = self.warning.filter(|warning| warning.is_fatal());
        let adviser = Adviser {
            model: self.model,
            output: name,
        };
        let half_widths = self.half_widths(output);
        let verdict = Verdict {
            state: name.clone(),
            fit: accuracy.fit,
            grade: grade.into(),
            limit: limit.name().into(),
            feedback: self.has_feedback,
            unstable: self.stability.is_unstable,
            usable: accuracy.fit >= FAIR && fatal.is_none(),
            advice: fatal.map_or_else(|| adviser.advice(limit), |fatal| fatal.text(self.model)),
            warning: self.warning.map(|warning| warning.text(self.model)),
            rmse: accuracy.rmse,
            unit: layout.unit(name).map(String::from),
            horizon: self.horizon,
            samples: accuracy.samples,
            coverage: half_widths.as_ref().map(|widths| {
                let covered = errors.iter().zip(widths).filter(|(x, w)| x.abs() <= **w);
                covered.count() as f64 / accuracy.samples.max(1) as f64
            }),
            explained_by_inputs: tests.structure.map_or(0.0, |structure| structure.share),
            explained_by_past: tests.persistence,
            novelty: self.excitation.map(|excitation| excitation.ratio),
            spectral_radius: self.stability.radius,
        };
        let prediction = (output < trace::MOST_COLUMNS)
            .then(|| Prediction::of(self, output, half_widths, tests.residual.as_ref()));
        (verdict, prediction)
    }

    /// Half the width of the model's band at each row, if it has one.
    fn half_widths(&self, output: usize) -> Option<Vec<f64>> {
        let band = self.model.band.as_ref()?;
        let at = |&ahead: &usize| match ahead {
            0 => f64::NAN,
            _ => band.half_width(output, ahead, pictures::LEVEL),
        };
        Some(self.runs.ahead.iter().map(at).collect())
    }

    fn test(&self, output: usize, accuracy: Accuracy, errors: &[f64]) -> Tests {
        let is_testable = accuracy.rmse > 0.0 && accuracy.rmse.is_finite();
        if accuracy.samples < FEWEST_SAMPLES || !is_testable {
            return Tests::default();
        }
        let residual = Residual::new(self.data, errors, accuracy.rmse);
        // Restarted runs have seen the measurements, so they are no function of the inputs.
        let is_free = self.horizon.is_none();
        let predicted = is_free.then(|| Signal::standardized(&self.runs.predicted[output]));
        let persistence: Gain = residual.persistence();
        Tests {
            structure: residual.structure(&self.inputs, predicted.as_ref(), self.has_feedback),
            persistence: match persistence.chance < FALSE_ALARMS {
                true => persistence.share(),
                false => 0.0,
            },
            residual: Some(residual),
        }
    }

    fn limit(&self, output: usize, accuracy: Accuracy, errors: &[f64], tests: &Tests) -> Limit {
        if accuracy.fit >= UNLIMITED {
            return Limit::None;
        }
        if accuracy.samples < FEWEST_SAMPLES {
            return Limit::Short(accuracy.samples);
        }
        if accuracy.spread == 0.0 {
            return Limit::Still;
        }
        let gap = self.excitation.and_then(|excitation| excitation.gap);
        let Some(residual) = &tests.residual else {
            return gap.map_or(Limit::Diverged, Limit::Unexcited);
        };
        let structure = tests.structure.filter(|structure| structure.is_material);
        if structure.is_none() && tests.persistence < MATERIAL && residual.looks_white() {
            return Limit::Noise(accuracy.rmse);
        }
        if let Some(gap) = gap.filter(|_| tests.structure.is_some()) {
            return Limit::Unexcited(gap);
        }
        if let Some(excursion) = self.excursion(output, errors) {
            return Limit::Beyond(excursion);
        }
        match structure {
            Some(structure) => {
                let lag = match structure.cause {
                    Cause::Input(input) => residual.strongest_lag(&self.inputs[input]),
                    _ => Default::default(),
                };
                Limit::Structure(structure, lag)
            }
            None if self.integrates(output, accuracy) => Limit::Accumulating,
            None => Limit::Disturbance(residual.colour()),
        }
    }

    /// Whether the model remembers a whole free run, and its error grows along it.
    fn integrates(&self, output: usize, accuracy: Accuracy) -> bool {
        let rows = self.data.longest_piece();
        let remembers = self.stability.radius.powf(rows as f64) > 0.5;
        let errors = self.runs.residual(self.data, output).into_iter();
        let is_early = |&(error, &ahead): &(f64, &usize)| !error.is_nan() && ahead <= rows / 20;
        let early = errors.zip(&self.runs.ahead).filter(is_early);
        let squares: Vec<f64> = early.map(|(error, _)| error * error).collect();
        let grows = statistics::mean(&squares) < 0.5 * accuracy.rmse.powi(2);
        self.horizon.is_none() && remembers && grows
    }

    /// An input, or else this output, that leaves its training range where the errors are.
    fn excursion(&self, output: usize, errors: &[f64]) -> Option<Excursion> {
        let columns = &self.data.columns;
        let of = |column: usize, values: &[f64]| {
            Excursion::of(column, self.model.range[column], values, errors)
        };
        let mut inputs = self.model.layout.states.len()..columns.len();
        inputs
            .find_map(|column| of(column, &columns[column]))
            // A drift takes only the readings out of range, and a bad model only the predictions.
            .or_else(|| of(output, &self.runs.predicted[output]).and(of(output, &columns[output])))
    }
}
