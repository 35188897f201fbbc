//! The evidence as plain sentences in the user's column names.

use super::FEWEST_SAMPLES;
use super::novelty::{Excursion, Gap};
use super::residual::{Cause, Colour, Structure};
use crate::numerics::{Layout, Model};
use crate::table::number;

/// What holds one output's fit back.
#[derive(Debug, Clone, Copy)]
pub(super) enum Limit {
    None,
    /// The held-out data has only this many readings.
    Short(usize),
    /// The output does not move in the held-out data.
    Still,
    Unexcited(Gap),
    Beyond(Excursion),
    Diverged,
    /// With the lag at which the input correlates most, and that correlation.
    Structure(Structure, (usize, f64)),
    Disturbance(Colour),
    /// A disturbance on a model that forgets nothing.
    Accumulating,
    /// Its root mean square, in the output's unit.
    Noise(f64),
}

/// A reason to distrust the whole model, whatever its fit.
#[derive(Debug, Clone, Copy)]
pub(super) enum Warning {
    /// The data shows a pole of this modulus, and the model is stable.
    ErasedPole(f64),
    /// The model has a pole of this modulus, and nothing held the plant in check.
    InventedPole(f64),
    /// The model has a pole of this modulus, and free runs lose track of the plant.
    ShortRange(f64),
    /// This input moves in lockstep with the outputs.
    Tied(usize),
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Limit::None => "none",
            Limit::Short(_) | Limit::Still | Limit::Unexcited(_) | Limit::Beyond(_) => "data",
            Limit::Diverged | Limit::Structure(..) => "structure",
            Limit::Disturbance(_) | Limit::Accumulating => "disturbance",
            Limit::Noise(_) => "noise",
        }
    }
}

/// A value with the unit of its column, if the log states one.
fn measure(layout: &Layout, column: &str, value: f64, digits: usize) -> String {
    let value = number(value, Some(digits));
    match layout.unit(column) {
        Some(unit) => format!("{value} {unit}"),
        None => value,
    }
}

/// As in `12 samples`, or `1.2 s` where the log states its unit of time.
fn duration(layout: &Layout, rows: usize) -> String {
    match (&layout.time, layout.dt) {
        (Some(time), Some(dt)) if layout.unit(time).is_some() => {
            measure(layout, time, rows as f64 * dt, 3)
        }
        _ if rows == 1 => "1 sample".into(),
        _ => format!("{rows} samples"),
    }
}

/// Writes about one output of a model.
pub(super) struct Adviser<'a> {
    pub model: &'a Model,
    pub output: &'a str,
}

impl Adviser<'_> {
    pub fn advice(&self, limit: Limit) -> String {
        let layout = &self.model.layout;
        let output = self.output;
        match limit {
            Limit::None => "Nothing needs to change; stay within the training range.".into(),
            Limit::Short(samples) => format!(
                "The held-out data has {samples} readings of {output}, too few to tell what \
                 limits the fit. Record more: the tests need {FEWEST_SAMPLES}, and several \
                 hundred to be sharp."
            ),
            Limit::Still => format!(
                "{output} does not move in the held-out data, so its fit says nothing. \
                 Hold out a record in which it moves."
            ),
            Limit::Unexcited(gap) => self.unexcited(gap),
            Limit::Beyond(excursion) => self.beyond(excursion),
            Limit::Diverged => format!(
                "The model's free run of {output} diverges. {}",
                self.remedy(
                    "Try another `seed`",
                    "Use `identify`, which fits the free run"
                )
            ),
            Limit::Structure(structure, lag) => self.structure(structure, lag),
            Limit::Disturbance(_) | Limit::Accumulating if layout.inputs.is_empty() => format!(
                "With no inputs the model cannot foresee what moves {output}. Log what drives it \
                 under `inputs` or `disturbances`, or use the model only a few steps ahead."
            ),
            Limit::Disturbance(colour) => self.disturbance(colour),
            Limit::Accumulating => format!(
                "The model integrates, so small unmeasured effects on {output} add up over a free \
                 run. Log them under `disturbances`, or give this stage the `horizon` that your \
                 controller needs."
            ),
            Limit::Noise(size) => format!(
                "The error is white noise of about {}, so no model will do better. Only a \
                 quieter sensor or larger input moves would raise the fit.",
                measure(layout, output, size, 2)
            ),
        }
    }

    fn remedy(&self, if_identified: &str, if_fitted: &str) -> String {
        let is_identified = self.model.latent().is_some();
        format!(
            "{}.",
            if is_identified {
                if_identified
            } else {
                if_fitted
            }
        )
    }

    fn unexcited(&self, gap: Gap) -> String {
        let inputs = &self.model.layout.inputs;
        let (input, how, record) = match gap {
            Gap::Faster(j) => (&inputs[j], "moves faster", "random steps as quick as those"),
            Gap::Wider(j) => (
                &inputs[j],
                "moves further",
                "random steps as large as those",
            ),
            Gap::Richer(j) => (
                &inputs[j],
                "has other frequencies",
                "random steps like those",
            ),
            Gap::Apart => {
                return "The inputs moved together in training, and move apart in the held-out \
                        data. Record a run that moves each on its own, and train on that too."
                    .into();
            }
        };
        format!(
            "{input} {how} in the held-out data than in training. Record a run with {record} \
             that {input} makes in use, and train on that too."
        )
    }

    fn beyond(&self, excursion: Excursion) -> String {
        let layout = &self.model.layout;
        let name = layout.names().nth(excursion.column).map_or("", |name| name);
        let span = |[low, high]: [f64; 2]| {
            // Enough digits to tell the ends apart, whatever their offset.
            let size = low.abs().max(high.abs()) / (high - low);
            let digits = 3 + size.log10().clamp(0.0, 6.0) as usize;
            let high = measure(layout, name, high, digits);
            format!("{} to {high}", number(low, Some(digits)))
        };
        format!(
            "The error is largest where {name} leaves its training range of {}. Record a run that \
             covers {}, and train on that too.",
            span(excursion.trained),
            span(excursion.reached)
        )
    }

    fn structure(&self, structure: Structure, (lag, correlation): (usize, f64)) -> String {
        let layout = &self.model.layout;
        let output = self.output;
        let what = match structure.cause {
            Cause::Input(j) => format!(
                "part of the response to {} (the error correlates at {correlation:.2} with it, {})",
                layout.inputs[j],
                match lag {
                    0 => "in the same sample".into(),
                    _ => format!("{} later", duration(layout, lag)),
                }
            ),
            Cause::Inputs => "part of the response to several inputs".into(),
            Cause::Curvature(j) => format!("a nonlinear effect of {}", layout.inputs[j]),
            Cause::Level => format!("a nonlinearity in the level of {output}"),
            Cause::Direction => format!(
                "an effect of the direction in which {output} moves, such as friction or hysteresis"
            ),
            Cause::Products => format!("a gain that changes with the level of {output}"),
        };
        let is_linear = matches!(structure.cause, Cause::Input(_) | Cause::Inputs);
        let remedy = if is_linear {
            self.remedy(
                "Try `effort: thorough` or a higher `order`, or train on a longer record",
                "Use `identify`, or give the lift more `delays`",
            )
        } else {
            self.remedy(
                "Try `effort: thorough` or more `observables`, or train on a longer record",
                "Use `identify`, or give the lift a nonlinear `dictionary`",
            )
        };
        let percent = 100.0 * structure.share;
        format!(
            "The model misses {what}, which explains {percent:.0}% of the squared error. {remedy}"
        )
    }

    fn disturbance(&self, colour: Colour) -> String {
        let layout = &self.model.layout;
        let how = match colour {
            Colour::Offset(offset) => format!(
                "is mostly a steady offset of {}",
                measure(layout, self.output, offset, 2)
            ),
            Colour::Oscillation { period } => {
                format!(
                    "oscillates with a period of about {}",
                    duration(layout, period)
                )
            }
            Colour::Drift { time_scale } => {
                format!("wanders over about {}", duration(layout, time_scale))
            }
        };
        format!(
            "The error {how}, and the tests find little of the inputs in it. If something \
             unmeasured acts on {}, log it under `disturbances` or let feedback reject it; if \
             not, a longer record may show what the model misses.",
            self.output
        )
    }
}

impl Warning {
    /// Whether the model must not be used.
    pub fn is_fatal(self) -> bool {
        matches!(self, Warning::ErasedPole(_) | Warning::InventedPole(_))
    }

    pub fn text(self, model: &Model) -> String {
        let layout = &model.layout;
        let pole = |radius: f64| {
            let doubling = (std::f64::consts::LN_2 / radius.ln()).round().max(1.0);
            format!(
                "a pole of modulus {}, which doubles an error in {}",
                number(radius, Some(5)),
                duration(layout, doubling as usize)
            )
        };
        match self {
            Warning::ErasedPole(radius) => format!(
                "The data shows an unstable plant held by feedback ({}), but the model is \
                 stable. {}",
                pole(radius),
                match model.latent() {
                    Some(_) => "Identify it again with `effort: thorough`, or with more dither.",
                    None => "Use `identify`, and do not ask for `method: stable`.",
                }
            ),
            Warning::InventedPole(radius) => format!(
                "The model is unstable ({}), but the plant stayed bounded with no sign of \
                 feedback. Unless a controller was on, {}.",
                pole(radius),
                match model.latent() {
                    Some(_) => "try another `seed` or a lower `order`",
                    None => "use `identify` or `method: stable`",
                }
            ),
            Warning::ShortRange(radius) => format!(
                "The model is unstable at its operating point ({}) and its free run is poor, so \
                 it serves only for short predictions.",
                pole(radius)
            ),
            Warning::Tied(input) => format!(
                "{0} and the outputs move in lockstep within one sample. If a controller computes \
                 {0} from them, the model describes that controller and not the plant: add a \
                 dither or move the set point, and record again.",
                layout.inputs[input]
            ),
        }
    }
}
