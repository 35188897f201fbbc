//! Changes of a candidate's state: other coordinates, and more of them.

use faer::c64;

use super::candidate::{Candidate, Objective, StateMoments};
use super::fold::Fold;
use crate::numerics::Matrix;
use crate::numerics::model::Member;

/// The member in the state `z`, where `x = mean + basis z`. `None` if the basis is singular.
pub(super) fn transformed(
    member: &Member,
    basis: &Matrix,
    mean: &[f64],
) -> Option<(Member, Matrix)> {
    let order = member.order();
    let svd = basis.svd().ok()?;
    let inverse = svd.solve(&Matrix::identity(order), order, 0.0);
    let is_regular = svd.values[order - 1] > 1e-10 * svd.values[0];
    if !is_regular {
        return None;
    }
    let constant = member.arguments() - 1;
    // `[x, rest] = entry [z, rest]`, for the arguments and for the features.
    let entry = |size: usize| {
        Matrix::from_fn(size, size, |i, j| match (i < order, j < order) {
            (true, true) => basis[(i, j)],
            (true, false) if j == constant => mean[i],
            _ => f64::from(i == j),
        })
    };
    let mut coefficients = member
        .coefficients
        .times(&entry(member.coefficients.cols()));
    let next = coefficients.part(0..order, 0..coefficients.cols());
    let next = inverse.times(&next.map(|i, j, x| if j == constant { x - mean[i] } else { x }));
    for i in 0..order {
        coefficients.row_mut(i).copy_from_slice(next.row(i));
    }
    let offset: Vec<f64> = member
        .state_mean
        .iter()
        .zip(mean)
        .map(|(own, mean)| own - mean)
        .collect();
    let member = Member {
        coefficients,
        projections: member.projections.times(&entry(member.arguments())),
        gain: inverse.times(&member.gain),
        state_mean: inverse.apply(&offset),
        state_precision: basis.t_times(&member.state_precision.times(basis)),
        ..member.clone()
    };
    Some((member, inverse))
}

/// A linear member in real modal coordinates: blocks of two states, each a complex pair of poles or
/// two real ones. With `stable`, poles outside the unit circle are reflected into it.
pub(super) fn modal(member: &Member, stable: bool) -> Option<Member> {
    let order = member.order();
    let modes = member
        .coefficients
        .part(0..order, 0..order)
        .eigenmodes()
        .ok()?;
    let mut modes: Vec<(c64, Vec<c64>)> = modes
        .into_iter()
        .map(|mode| (mode.value, mode.right))
        .collect();
    modes.retain(|(pole, _)| pole.im >= 0.0);
    // Neighbours on the real axis share a block, so that they can become a pair.
    modes.sort_by(|(a, _), (b, _)| {
        (a.im == 0.0)
            .cmp(&(b.im == 0.0))
            .then(b.re.total_cmp(&a.re))
    });
    let mut columns: Vec<Vec<f64>> = Vec::new();
    let mut poles = Vec::new();
    for (pole, vector) in &modes {
        // This phase makes the real and imaginary parts orthogonal.
        let phase = c64::cis(-vector.iter().map(|x| x * x).sum::<c64>().arg() / 2.0);
        columns.push(vector.iter().map(|x| (x * phase).re).collect());
        poles.push(*pole);
        if pole.im > 0.0 {
            columns.push(vector.iter().map(|x| (x * phase).im).collect());
            poles.push(*pole);
        }
    }
    // Each state gets about unit variance.
    for column in &mut columns {
        let square =
            crate::numerics::algebra::matrix::dot(column, &member.state_precision.apply(column));
        column.iter_mut().for_each(|x| *x /= square.sqrt());
    }
    let basis = Matrix::from_rows(&columns)
        .ok()
        .filter(|rows| rows.rows() == order)?
        .transposed();
    let (mut member, _) = transformed(member, &basis, &member.state_mean)?;
    for (i, pole) in poles.iter().enumerate() {
        let shrink = if stable {
            pole.norm_sqr().max(1.0)
        } else {
            1.0
        };
        for (j, entry) in member.coefficients.row_mut(i)[..order]
            .iter_mut()
            .enumerate()
        {
            *entry = if i / 2 == j / 2 { *entry / shrink } else { 0.0 };
        }
    }
    Some(member)
}

/// The member with its integrators, the states from `core` on, taking over what the outputs read
/// of the others. A position is then one state, and a force acts on the speed alone.
fn with_levels(member: &Member, core: usize) -> Option<Member> {
    let order = member.order();
    let read = |states| {
        member
            .coefficients
            .part(order..order + member.outputs(), states)
    };
    let shares = read(core..order).least_squares(&read(0..core)).ok()?;
    let basis = Matrix::from_fn(order, order, |i, j| match i >= core && j < core {
        true => -shares[(i - core, j)],
        false => f64::from(i == j),
    });
    let (mut member, _) = transformed(member, &basis, &vec![0.0; order])?;
    for j in core..order {
        for i in 0..order {
            member.coefficients[(i, j)] = f64::from(i == j);
        }
    }
    Some(member)
}

/// The largest modulus of a pole of the linear part, with the observer's correction.
pub(super) fn observer_radius(member: &Member) -> f64 {
    let order = member.order();
    let step = member.coefficients.part(0..order, 0..order);
    let read = member
        .coefficients
        .part(order..order + member.outputs(), 0..order);
    let corrected = step.plus(-1.0, &member.gain.times(&read));
    corrected.spectral_radius().unwrap_or(f64::INFINITY)
}

impl Candidate {
    /// The coefficients of the state in the next state.
    pub fn linear_step(&self) -> Matrix {
        let order = self.member.order();
        self.member.coefficients.part(0..order, 0..order)
    }

    /// The largest modulus of a pole of the linear part, but for the integrators'.
    pub fn radius(&self) -> f64 {
        let integrators = self.core_order()..self.plant_order();
        let step = self
            .linear_step()
            .map(|_, j, x| if integrators.contains(&j) { 0.0 } else { x });
        step.spectral_radius().unwrap_or(f64::INFINITY)
    }

    /// The same model in states of zero mean and unit covariance, the slowest first. Modal states,
    /// integrators and disturbances are only scaled, since their pattern must stay.
    pub fn whitened(&self, fold: &Fold) -> Option<Candidate> {
        let order = self.member.order();
        let moments = StateMoments::of(&self.run(fold)?, order);
        let mixed = if self.is_modal { 0 } else { self.core_order() };
        let (variances, axes) = moments
            .covariance
            .part(0..mixed, 0..mixed)
            .symmetric_eigen()
            .ok()?;
        let floor = 1e-10 * variances.last().unwrap_or(&0.0) + 1e-30;
        let root = |j: usize| variances[j].max(floor).sqrt();
        let whitening = axes.map(|_, j, x| x / root(j));
        let increments = whitening.t_times(
            &moments
                .increments
                .part(0..mixed, 0..mixed)
                .times(&whitening),
        );
        let rotation = axes
            .map(|_, j, x| x * root(j))
            .times(&increments.symmetric_eigen().ok()?.1);
        let basis = Matrix::from_fn(order, order, |i, j| match i.max(j) {
            later if later < mixed => rotation[(i, j)],
            _ if i != j => 0.0,
            _ if i < self.plant_order() => moments.covariance[(i, i)].sqrt().max(1e-6),
            _ => 1.0,
        });
        let mut mean = moments.mean;
        mean[self.plant_order()..].fill(0.0);
        let (member, inverse) = transformed(&self.member, &basis, &mean)?;
        let starts = self.starts.map(|_, j, x| x - mean[j]).times_t(&inverse);
        Some(Candidate {
            member,
            starts,
            damping: None,
            ..self.clone()
        })
    }

    /// A linear model with its real poles within `distance` of 1 made pure integrators, at most one
    /// for each output. `None` if it has no such pole.
    pub fn with_integrators(&self, distance: f64, fold: &Fold) -> Option<Candidate> {
        let order = self.member.order();
        let member = modal(&self.member, false)?;
        let step = &member.coefficients;
        let is_real = |i: usize| i ^ 1 == order || step[(i, i ^ 1)].abs() < 1e-9;
        let is_integrator = |&i: &usize| is_real(i) && (step[(i, i)] - 1.0).abs() < distance;
        let (integrators, core): (Vec<usize>, Vec<usize>) = (0..order).partition(is_integrator);
        if integrators.is_empty() || integrators.len() > member.outputs() || core.is_empty() {
            return None;
        }
        let sorted = [&core[..], &integrators].concat();
        let basis = Matrix::from_fn(order, order, |i, j| f64::from(i == sorted[j]));
        let (member, _) = transformed(&member, &basis, &vec![0.0; order])?;
        let member = with_levels(&member, core.len())?;
        let candidate = Candidate::new(member, self.objective, self.feedthrough, fold);
        Some(Candidate {
            integrators: integrators.len(),
            ..candidate
        })
    }

    /// The same model with idle states put in at `place`.
    fn with_states(&self, place: usize, count: usize) -> Candidate {
        let member = &self.member;
        let old = |i: usize| {
            if i < place {
                Some(i)
            } else {
                i.checked_sub(count).filter(|&i| i >= place)
            }
        };
        let same = |i: usize| Some(i);
        let widen = |matrix: &Matrix, rows: Option<usize>, cols: Option<usize>| {
            let pick =
                |i: usize, grows: Option<usize>| if grows.is_some() { old(i) } else { same(i) };
            Matrix::from_fn(
                matrix.rows() + rows.unwrap_or(0),
                matrix.cols() + cols.unwrap_or(0),
                |i, j| {
                    pick(i, rows)
                        .zip(pick(j, cols))
                        .map_or(0.0, |place| matrix[place])
                },
            )
        };
        let more = Some(count);
        let mut state_precision = widen(&member.state_precision, more, more);
        let mut state_mean = member.state_mean.clone();
        for i in place..place + count {
            state_precision[(i, i)] = 1.0;
            state_mean.insert(i, 0.0);
        }
        let member = Member {
            coefficients: widen(&member.coefficients, more, more),
            projections: widen(&member.projections, None, more),
            gain: widen(&member.gain, more, None),
            state_mean,
            state_precision,
            ..member.clone()
        };
        Candidate {
            member,
            starts: widen(&self.starts, None, more),
            damping: None,
            ..self.clone()
        }
    }

    /// The same model with one more state, which follows `drive`, a mix of the features, with the
    /// lag of `pole`. As yet it acts on nothing.
    pub fn with_lag(&self, pole: f64, drive: &[f64]) -> Candidate {
        let place = self.core_order();
        let mut wider = self.with_states(place, 1);
        let row = wider.member.coefficients.row_mut(place);
        for (j, weight) in drive.iter().enumerate() {
            row[j + usize::from(j >= place)] = (1.0 - pole) * weight;
        }
        row[place] = pole;
        wider.is_modal = false;
        wider
    }

    /// A free-run model with a disturbance added to each output, as its errors suggest: a state that
    /// only the observer drives.
    pub fn with_drifts(&self, fold: &Fold) -> Option<Candidate> {
        let correlations = self.error_correlations(fold)?;
        let order = self.member.order();
        let outputs = self.member.outputs();
        let mut wider = Candidate {
            drifts: outputs,
            objective: Objective::OneStep,
            ..self.with_states(order, outputs)
        };
        for (j, [first, second]) in correlations.into_iter().enumerate() {
            // White noise on top lowers the first lag's correlation, but not the decay after it.

            let correlation = first.clamp(0.0, 0.999);
            let pole = (second / first).max(correlation).min(0.999);
            wider.member.coefficients[(order + j, order + j)] = pole;
            wider.member.coefficients[(order + outputs + j, order + j)] = 1.0;
            wider.member.gain[(order + j, j)] = correlation * correlation;
        }
        Some(wider)
    }

    /// The same plant without its observer and disturbances, to be fitted to its free run.
    pub fn without_observer(&self) -> Candidate {
        let member = &self.member;
        let plant = self.plant_order();
        let old = |i: usize| if i < plant { i } else { i + self.drifts };
        let narrow = |matrix: &Matrix, rows: usize, row: &dyn Fn(usize) -> usize| {
            Matrix::from_fn(rows, matrix.cols() - self.drifts, |i, j| {
                matrix[(row(i), old(j))]
            })
        };
        let member = Member {
            coefficients: narrow(&member.coefficients, plant + member.outputs(), &old),
            projections: narrow(&member.projections, member.observables(), &|i| i),
            gain: Matrix::zeros(plant, member.outputs()),
            state_mean: member.state_mean[..plant].to_vec(),
            state_precision: member.state_precision.part(0..plant, 0..plant),
            ..member.clone()
        };
        let starts = self.starts.columns(0..plant);
        Candidate {
            member,
            starts,
            objective: Objective::FreeRun,
            drifts: 0,
            damping: None,
            ..self.clone()
        }
    }
}
