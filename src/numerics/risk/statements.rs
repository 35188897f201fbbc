//! From the moments of the evaluation data to certificates.

use super::bounds::Sample;
use super::{Bound, Certificate, Joint, Risk, Subject, floor, inputs, kappa_value};
use crate::error::{Result, ensure, error};
use crate::numerics::algebra::matrix::dot;
use crate::numerics::simplex::Moments;
use crate::numerics::{Data, Lift, Lifted, Matrix};

/// More episodes than this are no advice.
const MOST_EPISODES: f64 = 1e12;

/// How the transitions count, so that each episode weighs the same.
struct Weights {
    /// Of a transition in each piece.
    by_piece: Vec<f64>,
    /// The episodes that have any transition.
    units: usize,
    /// Whether none has more than one.
    are_single_pairs: bool,
}

impl Weights {
    fn of(lift: &Lift, data: &Data) -> Weights {
        let mut weights = Weights {
            by_piece: Vec::with_capacity(data.pieces.len()),
            units: 0,
            are_single_pairs: true,
        };
        let unused = lift.embedding.warmup() + 1;
        for pieces in data.episodes() {
            let lengths = pieces.iter().map(|piece| piece.rows.saturating_sub(unused));
            let transitions: usize = lengths.sum();
            for piece in pieces {
                let weight = piece.count as f64 / transitions.max(1) as f64;
                weights.by_piece.push(weight);
            }
            if transitions > 0 {
                weights.units += pieces[0].count as usize;
            }
            weights.are_single_pairs &= transitions <= 1;
        }
        for weight in &mut weights.by_piece {
            *weight /= weights.units.max(1) as f64;
        }
        weights
    }
}

/// The certified model.
#[derive(Clone, Copy)]
struct Predictor {
    norm: f64,
    /// Its mean squared error on the data.
    loss: f64,
    /// The largest squared error that it can make.
    ceiling: f64,
}

impl Predictor {
    fn of(b: &Matrix, moments: &Moments) -> Result<Predictor> {
        // The vertex furthest from a row is the one at its least entry.
        let to_furthest_vertex = |row: &[f64]| {
            let least = row.iter().copied().fold(f64::INFINITY, f64::min);
            (dot(row, row) - 2.0 * least + 1.0).max(0.0).sqrt()
        };
        let classes = b.cols();
        let of_classes = b.iter_rows().take(classes).map(to_furthest_vertex);
        let of_inputs = b.iter_rows().skip(classes).map(|row| dot(row, row).sqrt());
        let furthest = of_classes.fold(0.0, f64::max) + of_inputs.sum::<f64>();
        Ok(Predictor {
            norm: b.transposed().spectral_norm()?,
            loss: moments.loss(b),
            ceiling: furthest.powi(2),
        })
    }
}

/// One bound at one norm limit, for a sample of any size with the same statistics.
struct Statement<'a> {
    bound: Bound,
    kappa: f64,
    floor: f64,
    classes: usize,
    inputs: usize,
    predictor: Option<Predictor>,
    statistics: &'a Certificate,
}

impl Statement<'_> {
    fn sample(&self, units: f64) -> Sample {
        let delta = self.statistics.delta_each;
        Sample { units, delta }
    }

    fn lower(&self, units: f64) -> f64 {
        let sample = self.sample(units);
        let found = self.statistics;
        // The regressors are at most this long, and so is the prediction over kappa.
        let length = ((1 + self.inputs) as f64).sqrt();
        let ceiling = (1.0 + self.kappa * length).powi(2);
        match (self.bound, found.q_hat) {
            (Bound::Label, _) => sample.by_distance(found.s_hat, found.f_hat, self.kappa),
            (Bound::Centered, _) => {
                sample.centered(found.s_hat, found.t_hat, self.classes, self.kappa)
            }
            (Bound::Prototype, Some(q_hat)) => sample.by_distance(found.s_hat, q_hat, self.kappa),
            (Bound::Prototype, None) => 0.0,
            (Bound::Erm, _) => sample.erm(self.floor, ceiling),
            (Bound::Kl, _) => sample.kl(self.floor, ceiling),
        }
    }

    fn upper(&self, units: f64) -> Option<f64> {
        let predictor = self.predictor?;
        Some(self.sample(units).upper(predictor.loss, predictor.ceiling))
    }

    /// `None` if it is inconclusive.
    fn decision(&self, units: f64, tolerance: f64) -> Option<&'static str> {
        if self.lower(units) > tolerance {
            return Some("excluded");
        }
        let is_attained = self.predictor?.norm <= self.kappa && self.upper(units)? <= tolerance;
        is_attained.then_some("attained")
    }

    /// About how many episodes would decide the tolerance or, without one, bring the bound to half
    /// of what any number could. `None` if these do, or if no number would.
    fn episodes_needed(&self) -> Option<usize> {
        let goal = self.lower(MOST_EPISODES) / 2.0;
        let are_enough = |units: f64| match self.statistics.tolerance {
            Some(tolerance) => self.decision(units, tolerance).is_some(),
            None => self.lower(units) > goal,
        };
        let mut few = self.statistics.units as f64;
        let mut enough = MOST_EPISODES;
        if are_enough(few) || !are_enough(enough) {
            return None;
        }
        while enough > 1.02 * few {
            let between = (few * enough).sqrt();
            if are_enough(between) {
                enough = between;
            } else {
                few = between;
            }
        }
        // Two digits are all that a guess from these statistics deserves.
        let exact = enough.ceil() as usize;
        Some(exact.next_multiple_of(10_usize.pow(exact.ilog10().saturating_sub(1))))
    }

    fn certificate(&self, kappa_formula: &str) -> Certificate {
        let units = self.statistics.units as f64;
        let verdict = |tolerance| self.decision(units, tolerance).unwrap_or("inconclusive");
        Certificate {
            bound: self.bound.name().into(),
            kappa_formula: kappa_formula.into(),
            kappa: self.kappa,
            lower: self.lower(units),
            upper: self.upper(units),
            verdict: self.statistics.tolerance.map(verdict).map(String::from),
            vector_rmse: self.predictor.map(|predictor| predictor.loss.sqrt()),
            empirical_floor: self.bound.is_for_one_kappa().then_some(self.floor),
            episodes_needed: self.episodes_needed(),
            ..self.statistics.clone()
        }
    }
}

impl Risk {
    /// A certificate for each bound and kappa. The caller vouches that `data` played no part in the
    /// subject, and says among how many `cases` delta is divided.
    pub fn run(&self, subject: Subject, data: &Data, cases: usize) -> Result<Vec<Certificate>> {
        let (lift, model, class_means) = match subject {
            Subject::Model(model) => {
                let model = model.lifted()?;
                let means = model.training.as_ref().map(|t| &t.current_means);
                (&*model.lift, Some(model), means)
            }
            Subject::Coordinates(lift, means) => (lift, None, means),
        };
        self.validate(model.is_some())?;
        ensure!(
            data.independent,
            Data: "the episodes are not known to be independent; if they are, load them with \
            `independent: true`"
        );
        let limits = self.input_ranges(&lift.layout)?.unwrap_or_default();
        if model.is_some() {
            self.ensure_bounded(lift.embedding.inputs > 0)?;
        }
        let weights = Weights::of(lift, data);
        self.ensure_pairs(weights.are_single_pairs)?;
        let moments = Moments::weighted(lift, data, |piece| weights.by_piece[piece])?;
        let mut statistics = Certificate {
            units: weights.units,
            delta_each: self.delta_each(model.is_some(), cases),
            ..self.statistics(&moments, class_means)?
        };
        if let Some(model) = model {
            decompose(model, &moments, &mut statistics);
        }
        let moments = if limits.is_empty() {
            moments
        } else {
            inputs::ensure_within(data, &limits)?;
            inputs::extended(&moments, (lift, data), &weights.by_piece, &limits)?
        };
        let judge = |model| Predictor::of(&inputs::predictor(model, &limits), &moments);
        let predictor = model.map(judge).transpose()?;

        let mut floors = Vec::new();
        for formula in &self.kappa {
            let kappa = kappa_value(formula, predictor.map_or(f64::INFINITY, |p| p.norm))?;
            let floor = if self.bounds.iter().any(|bound| bound.is_for_one_kappa()) {
                floor::least_error(&moments, kappa)?
            } else {
                0.0
            };
            floors.push((kappa, floor));
        }
        let mut certificates = Vec::new();
        for &bound in &self.bounds {
            for (formula, &(kappa, floor)) in self.kappa.iter().zip(&floors) {
                let statement = Statement {
                    bound,
                    kappa,
                    floor,
                    classes: lift.features(),
                    inputs: limits.len(),
                    predictor,
                    statistics: &statistics,
                };
                certificates.push(statement.certificate(formula.text()));
            }
        }
        Ok(certificates)
    }

    /// Each statement's share of the chance of being wrong.
    fn delta_each(&self, has_model: bool, cases: usize) -> f64 {
        if self.joint == Joint::Statements(false) {
            return self.delta;
        }
        let mut statements = usize::from(has_model);
        for bound in &self.bounds {
            statements += if bound.is_for_one_kappa() {
                self.kappa.len()
            } else {
                1
            };
        }
        self.delta / (statements as f64 * cases.max(1) as f64)
    }

    /// The figures that depend on the coordinates alone.
    fn statistics(&self, moments: &Moments, class_means: Option<&Matrix>) -> Result<Certificate> {
        let classes = moments.shares.len();
        let prototypes = self.prototypes.as_ref().or(class_means);
        ensure!(
            prototypes.is_none_or(|h| h.rows() == classes && h.cols() == classes),
            "`prototypes` must be {classes} rows of {classes}"
        );
        if prototypes.is_none() && self.bounds.contains(&Bound::Prototype) {
            return Err(error!(
                "`prototype` needs `prototypes`, or a lift with training data"
            ));
        }
        let scatter_now = |h: &Matrix| moments.scatter(&moments.now, moments.gram.trace(), h);
        Ok(Certificate {
            tolerance: self.tolerance,
            delta: self.delta,
            f_hat: moments.label_error,
            s_hat: moments.scatter(&moments.next, moments.energy, &moments.successor_means()),
            t_hat: scatter_now(&moments.current_means()),
            q_hat: prototypes.map(|h| scatter_now(h) / 2.0),
            margin_share: moments.margin_share,
            underflows: moments.underflows,
            uniform_fallbacks: moments.uniform_fallbacks,
            ..Default::default()
        })
    }
}

/// Adds the three parts of the error of a model without inputs.
fn decompose(model: &Lifted, moments: &Moments, into: &mut Certificate) {
    let has_inputs = model.lift.embedding.inputs > 0;
    let Some(training) = model.training.as_ref().filter(|_| !has_inputs) else {
        return;
    };
    let h = &training.successor_means;
    let variation = moments.scatter(&moments.next, moments.energy, h);
    let assignment = moments.scatter(&moments.now.times(h), moments.mean_square(h), h);
    let matrix = moments.mean_square(&h.plus(-1.0, &model.a().transposed()));
    into.successor_variation = Some(variation.sqrt());
    into.assignment_error = Some(assignment.sqrt());
    into.matrix_error = Some(matrix.sqrt());
}
