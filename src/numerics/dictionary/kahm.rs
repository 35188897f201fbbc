//! Kernel affine hull machines: fitting. `kahm_kernel` evaluates them.

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::centers::{self, Centers};
use super::map::{Classification, FeatureMap, Recipe, Training};
use super::{kahm_kernel, kahm_memo};
use crate::error::{At, Result, ensure, error};
use crate::numerics::Matrix;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::elementary::fused;
use crate::numerics::algebra::matrix::squared_distance;
use crate::numerics::points::kmeans;
use crate::param::{self, Seed};

/// Every training state becomes a kernel term of every later evaluation.
const MAX_REFERENCES: usize = 1_000_000;

/// Parameters of KAHM coordinates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Kahm {
    /// How many classes k-means finds.
    pub classes: Option<usize>,
    /// Given centers, in place of `classes`.
    pub centers: Option<Centers>,
    /// Sharpness: the coordinates are (1 - score + `tau`)^`omega`, normalized.
    #[serde(deserialize_with = "param::positive")]
    pub omega: f64,
    /// Keeps every coordinate above zero.
    #[serde(
        default = "param::ratio::<1, 1_000_000>",
        deserialize_with = "param::positive"
    )]
    pub tau: f64,
    /// States in one local model, roughly.
    #[serde(
        default = "param::whole::<100>",
        deserialize_with = "param::small_count"
    )]
    pub block: usize,
    /// The most principal components in a local model.
    #[serde(
        default = "param::whole::<20>",
        deserialize_with = "param::small_count"
    )]
    pub max_dim: usize,
    /// What happens far from the training states.
    #[serde(default)]
    pub numerics: Numerics,
    /// The seed of k-means.
    #[serde(default)]
    pub seed: Seed,
}

/// The arithmetic of KAHM coordinates.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Numerics {
    /// Shifts the exponents so that nothing underflows.
    #[default]
    Stable,
    /// Lets kernels and powers underflow as the published figures do, and counts each event.
    Paper,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Machines {
    pub(super) omega: f64,
    pub(super) tau: f64,
    pub(super) numerics: Numerics,
    pub(super) centers: Matrix,
    pub(super) models: Vec<LocalModel>,
}

/// The kernel of `x` and reference `i` is `exp(-|encode (x - mean) - codes[i]|^2)`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct LocalModel {
    pub class: usize,
    pub mean: Vec<f64>,
    pub encode: Matrix,
    pub codes: Matrix,
    /// `H Y` beside `H 1`, a row per reference.
    pub readout: Matrix,
}

impl Recipe for Kahm {
    type Map = Machines;

    fn learns(&self) -> bool {
        true
    }

    fn learn(&self, training: &Training) -> Result<Machines> {
        let points = (training.points)(MAX_REFERENCES + 1);
        ensure!(
            points.rows() <= MAX_REFERENCES,
            "kahm learns from at most {MAX_REFERENCES} transitions; use `split`"
        );
        let source = centers::Source::of(&self.centers, "classes", self.classes)?;
        let given = source.find(&self.seed, training, &[])?;
        let labels = kmeans::Cloud::of(&points).labels(&given);
        let mut members = vec![Vec::new(); given.rows()];
        points
            .iter_rows()
            .zip(&labels)
            .for_each(|(point, &label)| members[label].push(point));
        let mut sets = Vec::new();
        for (class, mut rest) in members.iter().map(Vec::as_slice).enumerate() {
            ensure!(
                !rest.is_empty(),
                "class {} has no training state: no state is nearest to its center",
                class + 1
            );
            for left in (1..=((rest.len() as f64 / self.block as f64 + 0.5) as usize).max(1)).rev()
            {
                let (set, later) = rest.split_at(rest.len().div_ceil(left));
                sets.push((class, set));
                rest = later;
            }
        }
        let fit = |&(class, set): &(usize, &[&[f64]])| {
            LocalModel::fit(class, set, self.max_dim).at(format_args!("class {}", class + 1))
        };
        let models = sets
            .par_iter()
            .map(fit)
            .collect::<Vec<_>>()
            .into_iter()
            .collect::<Result<_>>()?;
        let centers = kmeans::class_means(&given, &points, &labels).0;
        Ok(Machines {
            omega: self.omega,
            tau: self.tau,
            numerics: self.numerics,
            centers,
            models,
        })
    }
}

impl LocalModel {
    fn fit(class: usize, states: &[&[f64]], max_dim: usize) -> Result<LocalModel> {
        let references = Matrix::from_rows(states)?.map(|_, _, x| f64::from(x as f32));
        let (n, dimension) = (references.rows(), references.cols());
        let mean: Vec<f64> = references
            .transposed()
            .iter_rows()
            .map(|c| c.iter().sum::<f64>() / n as f64)
            .collect();
        let centered = references.map(|_, j, x| x - mean[j]);
        let (variances, axes) = centered
            .t_times(&centered)
            .scaled(1.0 / (n.max(2) - 1) as f64)
            .symmetric_eigen()?;
        let leading = |i: usize| dimension - 1 - i;
        let projected = centered.times(&axes).transposed();
        let range = |i: usize| {
            let values = projected.row(leading(i)).iter().copied();
            values.clone().fold(f64::NEG_INFINITY, f64::max) - values.fold(f64::INFINITY, f64::min)
        };
        // With no spread at all, d is 0: the kernel is constant and every state is rebuilt as the one reference.
        let mut d = max_dim
            .min(n - 1)
            .min(variances.iter().filter(|&&v| v > f64::EPSILON).count());
        while d > 1 && (0..d).any(|i| range(i) < 1e-3) {
            d -= 1;
        }
        let unit = |i: usize| (2.0 * d as f64 * variances[leading(i)]).sqrt();
        let encode = Matrix::from_fn(d, dimension, |i, j| axes[(j, leading(i))] / unit(i));
        let codes = centered.times_t(&encode);
        let kernel = Matrix::from_fn(n, n, |i, j| {
            libm::exp(-squared_distance(codes.row(i), codes.row(j)))
        });

        let targets = Matrix::from_fn(n, dimension + 1, |i, j| {
            references.row(i).get(j).copied().unwrap_or(1.0)
        });
        let mean_square = |values: &Matrix| values.inner(values) / (n * dimension) as f64;
        // References that are all zero would leave no ridge.
        let power = mean_square(&references).max(1e-12);
        let (mut ridge, mut readout) = (2.5 * power, Matrix::default());
        for _ in 0..100 {
            let solved = kernel
                .map(|i, j, k| if i == j { k + ridge } else { k })
                .solve_definite(&targets);
            readout =
                solved.ok_or_else(|| error!("its kernel matrix is singular; set `scale: true`"))?;
            // Y - K H Y equals ridge * H Y.
            let next = 2.0 * power + ridge * ridge * mean_square(&readout.columns(0..dimension));
            if (std::mem::replace(&mut ridge, next) - next).abs() <= 1e-3 {
                break;
            }
        }
        Ok(LocalModel {
            class,
            mean,
            encode,
            codes,
            readout,
        })
    }
}

impl FeatureMap for Machines {
    fn count(&self) -> usize {
        self.centers.rows()
    }

    fn is_simplex(&self) -> bool {
        true
    }

    fn classify(&self, z: &Block, out: &mut Block, classification: &mut Classification) {
        let scores = kahm_memo::scores(self, z);
        classification.clone_from(&scores.classification);
        fused!(kahm_kernel::coordinates(
            self,
            &scores.values,
            out,
            &mut classification.uniform
        ));
    }
}
