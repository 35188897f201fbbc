//! A model's predictions for every row of a log, with their bands.

mod notes;
mod run;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Data, Model, Piece};
use crate::error::{Result, ensure};
use crate::param;
use run::Run;

/// More rows than this in a row with no reading end the leading measured rows.
const LONGEST_HOLE: usize = 10;
/// The most model steps in one call: rows times `ahead`.
const MAX_STEPS: f64 = 1e10;

/// Which measurements a prediction uses, and how wide its band is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Predict {
    /// Uses every measurement, and predicts this many steps on. Default: a free run from the
    /// leading measured rows.
    pub ahead: Option<usize>,
    /// The most leading rows whose measurements are used. Default: all that are measured.
    pub warmup: Option<usize>,
    /// The share of values that the band should hold.
    #[serde(default = "param::ratio::<9, 10>")]
    pub level: f64,
}

impl Default for Predict {
    fn default() -> Self {
        Predict {
            ahead: None,
            warmup: None,
            level: 0.9,
        }
    }
}

impl Predict {
    /// Refuses values out of range.
    pub fn validate(&self) -> Result<()> {
        ensure!(
            self.level > 0.0 && self.level < 1.0,
            "`level` must be between 0 and 1, as in 0.9, not {}",
            self.level
        );
        ensure!(self.ahead != Some(0), "`ahead` must be at least 1");
        ensure!(
            self.ahead.is_none() || self.warmup.is_none(),
            "`ahead` uses every measurement, so it takes no `warmup`"
        );
        Ok(())
    }
}

/// A column for each output, and in it the rows of each piece in turn.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Prediction {
    /// The predicted values; NaN once a run has diverged.
    pub values: Vec<Vec<f64>>,
    /// Half the band's width; NaN where the model has no band.
    pub half_widths: Vec<Vec<f64>>,
    /// The number of rows with an input beyond its training range.
    pub rows_beyond_range: usize,
    /// What the user should know, a sentence each.
    pub notes: Vec<String>,
}

/// A model that is ready to predict. Keep it between calls: it holds the operating point.
#[derive(Debug, Clone)]
pub struct Predictor {
    pub(crate) model: Arc<Model>,
    start: Vec<f64>,
}

/// Asked now and then with the share that is done. An error stops the work.
pub type Watch<'a> = &'a dyn Fn(f64) -> Result<()>;

impl Predictor {
    /// Fails for a model of simplex coordinates, which has no outputs.
    pub fn new(model: impl Into<Arc<Model>>) -> Result<Predictor> {
        let model = model.into();
        Ok(Predictor {
            start: model.initial_state()?,
            model,
        })
    }

    /// Predicts one episode from a column for each input, disturbances last. `measured` is empty or
    /// has a column for each output; these may end early, and are NaN where there is no reading.
    pub fn columns(
        &self,
        inputs: &[&[f64]],
        measured: &[&[f64]],
        options: &Predict,
        watch: Watch,
    ) -> Result<Prediction> {
        let layout = &self.model.layout;
        ensure!(
            inputs.len() == layout.inputs.len(),
            Data: "the model has {} input(s), and {} are given",
            layout.inputs.len(),
            inputs.len()
        );
        ensure!(
            measured.is_empty() || measured.len() == layout.states.len(),
            Data: "the model has {} output(s), and {} are given",
            layout.states.len(),
            measured.len()
        );
        let lengths = inputs.iter().chain(measured).map(|column| column.len());
        let rows = lengths.max().unwrap_or(0);
        let mut columns = vec![vec![f64::NAN; rows]; layout.states.len()];
        for ((column, given), name) in columns.iter_mut().zip(measured).zip(&layout.states) {
            ensure!(!given.iter().any(|x| x.is_infinite()), Data: "`{name}` has an infinite value");
            column[..given.len()].copy_from_slice(given);
        }
        for (given, name) in inputs.iter().zip(&layout.inputs) {
            let known = given.iter().take_while(|x| x.is_finite()).count();
            ensure!(
                known == rows,
                Data: "row {}: the input `{name}` has no value, and every row needs one",
                known + 1
            );
            columns.push(given.to_vec());
        }
        let mut data = Data::new((**layout).clone(), columns, vec![Piece::new(0, rows, 0)]);
        data.has_holes = true;
        self.data(&data, options, watch)
    }

    /// Predicts each piece of `data` afresh. A state is NaN where it was not measured.
    pub fn data(&self, data: &Data, options: &Predict, watch: Watch) -> Result<Prediction> {
        options.validate()?;
        self.model.layout.ensure_matches(&data.layout)?;
        let rows: usize = data.pieces().iter().map(|piece| piece.rows).sum();
        ensure!(rows > 0, Data: "there are no rows to predict");
        let ahead = options.ahead.unwrap_or(1);
        ensure!(
            rows as f64 * ahead.min(rows) as f64 <= MAX_STEPS,
            Limit: "{rows} rows times {ahead} steps ahead are over the limit of {MAX_STEPS:e}"
        );
        let system = self.model.state_space()?;
        let mut run = Run::new(self, &*system, data);
        let mut half_widths = vec![Vec::new(); system.outputs()];
        let mut uses = Vec::new();
        for piece in data.pieces() {
            let used = match options.ahead {
                Some(_) => piece.rows,
                None => leading_rows(data, piece).min(options.warmup.unwrap_or(usize::MAX)),
            };
            run.piece(piece, used, ahead, &|done| watch(done as f64 / rows as f64))?;
            let settling = system.history(piece.rows).min(used);
            for (output, widths) in half_widths.iter_mut().enumerate() {
                let readings = &data.values(output, piece)[..used];
                let horizons = horizons(readings, ahead, settling).take(piece.rows);
                widths.extend(
                    horizons.map(|horizon| self.half_width(output, horizon, options.level)),
                );
            }
            uses.push(used);
        }
        let mut prediction = Prediction {
            values: run.values,
            half_widths,
            ..Prediction::default()
        };
        prediction.note_ranges(&self.model, data);
        prediction.note_divergence();
        if options.ahead.is_none() && options.warmup.is_none() {
            prediction.note_measurements(data, &uses);
        }
        Ok(prediction)
    }

    fn half_width(&self, output: usize, horizon: Horizon, level: f64) -> f64 {
        let Some(band) = &self.model.band else {
            return f64::NAN;
        };
        let steps = match horizon {
            Horizon::After(steps) => steps,
            Horizon::Unmeasured(row) => band.horizons.last().map_or(row, |last| last + row),
        };
        band.half_width(output, steps, level)
    }
}

fn is_measured(data: &Data, row: usize) -> bool {
    let outputs = &data.columns[..data.layout.states.len()];
    outputs.iter().any(|column| !column[row].is_nan())
}

/// The rows of a piece up to its last reading before a long stretch with none.
fn leading_rows(data: &Data, piece: &Piece) -> usize {
    let mut leading = 0;
    for k in 0..piece.rows {
        if k - leading > LONGEST_HOLE {
            break;
        }
        if is_measured(data, piece.start + k) {
            leading = k + 1;
        }
    }
    leading
}

#[derive(Clone, Copy)]
enum Horizon {
    /// Steps since the last reading that the prediction used.
    After(usize),
    /// The row, where readings have not yet told the state.
    Unmeasured(usize),
}

/// The horizon of each row in turn. The state counts as known once `settling` rows are taken in.
fn horizons(readings: &[f64], ahead: usize, settling: usize) -> impl Iterator<Item = Horizon> {
    let mut last = None;
    (0usize..).map(move |row| {
        let seen = (row + 1).saturating_sub(ahead);
        if seen > 0 && readings.get(seen - 1).is_some_and(|x| !x.is_nan()) {
            last = Some(seen - 1);
        }
        match last {
            Some(last) if seen >= settling => Horizon::After(row - last),
            _ => Horizon::Unmeasured(row),
        }
    })
}
