//! Simplex coordinates from kernel affine hull machines.
//!
//! Each class has a few local models. `local` fits one, `kernel` scores how well they rebuild a
//! state, and `memo` keeps those scores for the next stage that lifts the same states.

mod kernel;
mod local;
mod memo;

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::centers::{self, Centers};
use super::map::{Classification, Recipe, SimplexMap, Training};
use crate::error::{At, Result, ensure};
use crate::numerics::Matrix;
use crate::numerics::algebra::block::Block;
use crate::numerics::algebra::elementary::fused;
use crate::numerics::dictionary::kmeans;
use crate::param::{self, Seed};
pub use kernel::Numerics;
use kernel::{Scorer, Sharpness};
use local::LocalModel;
pub(crate) use memo::ScoreMemo;

/// The classes are found among at most this many states, spread over the data.
const MAX_STATES: usize = 1_000_000;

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
    /// The most training states that local models keep, roughly. Each is a term of every later
    /// evaluation, so beyond this many every class is thinned evenly.
    #[serde(default = "param::whole::<20_000>", deserialize_with = "param::count")]
    pub references: usize,
    /// What happens far from the training states.
    #[serde(default)]
    pub numerics: Numerics,
    /// The seed of k-means.
    #[serde(default)]
    pub seed: Seed,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Machines {
    omega: f64,
    tau: f64,
    numerics: Numerics,
    centers: Matrix,
    models: Vec<LocalModel>,
    #[serde(skip)]
    derived: OnceLock<Derived>,
    /// Its own, unless it is given one that other lifts share.
    #[serde(skip)]
    pub memo: Arc<ScoreMemo>,
}

/// What every evaluation needs of the local models.
#[derive(Debug, Clone)]
struct Derived {
    /// Equal for machines that give the same scores, whatever their `omega` and `tau`.
    digest: blake3::Hash,
    norms: Vec<Vec<f64>>,
}

impl Recipe for Kahm {
    type Map = Machines;

    fn learns(&self) -> bool {
        true
    }

    fn learn(&self, training: &Training) -> Result<Machines> {
        ensure!(
            self.omega > 0.0 && self.tau > 0.0,
            "`omega` and `tau` must be above 0"
        );
        ensure!(
            self.block > 0 && self.max_dim > 0 && self.references > 0,
            "`block`, `max_dim` and `references` must be at least 1"
        );
        let source = centers::Source::of(&self.centers, "classes", self.classes)?;
        let given = source.find(&self.seed, training, &[])?;
        let points = (training.points)(MAX_STATES);
        let labels = kmeans::Cloud::of(&points).labels(&given);
        let mut members = vec![Vec::new(); given.rows()];
        for (point, &label) in points.iter_rows().zip(&labels) {
            members[label].push(point);
        }
        let share = self.references as f64 / points.rows() as f64;
        let mut sets = Vec::new();
        for (class, states) in members.iter().enumerate() {
            ensure!(
                !states.is_empty(),
                Data: "class {} has no training state: no state is nearest to its center",
                class + 1
            );
            let blocks = self.blocks(&self.thinned(states, share));
            sets.extend(blocks.into_iter().map(|set| (class, set)));
        }
        let fit = |(class, set): &(usize, Vec<&[f64]>)| {
            LocalModel::fit(*class, set, self.max_dim).at(format_args!("class {}", class + 1))
        };
        // Collected first, so that the error is that of the earliest class on any thread count.
        let models: Vec<Result<LocalModel>> = sets.par_iter().map(fit).collect();
        Ok(Machines {
            omega: self.omega,
            tau: self.tau,
            numerics: self.numerics,
            centers: kmeans::class_means(&given, &points, &labels).0,
            models: models.into_iter().collect::<Result<_>>()?,
            derived: OnceLock::new(),
            memo: Arc::default(),
        })
    }
}

impl Kahm {
    /// This `share` of a class's states, evenly spaced, but enough for one local model.
    fn thinned<T: Copy>(&self, states: &[T], share: f64) -> Vec<T> {
        let wanted = (share * states.len() as f64).round() as usize;
        let kept = wanted.max(self.block).min(states.len());
        (0..kept).map(|i| states[i * states.len() / kept]).collect()
    }

    /// Cuts a class into near-equal sets of about `block` states, the longer ones first.
    fn blocks<T: Copy>(&self, mut rest: &[T]) -> Vec<Vec<T>> {
        let count = (rest.len() as f64 / self.block as f64).round().max(1.0) as usize;
        let mut sets = Vec::new();
        for left in (1..=count).rev() {
            let (set, later) = rest.split_at(rest.len().div_ceil(left));
            sets.push(set.to_vec());
            rest = later;
        }
        sets
    }
}

impl Machines {
    fn derived(&self) -> &Derived {
        self.derived.get_or_init(|| {
            let scoring = (self.numerics, &self.centers, &self.models);
            Derived {
                digest: blake3::hash(&postcard::to_vec(&scoring).unwrap_or_default()),
                norms: self.models.iter().map(kernel::code_norms).collect(),
            }
        })
    }
}

impl SimplexMap for Machines {
    fn count(&self) -> usize {
        self.centers.rows()
    }

    fn fits(&self, z: &[String]) -> bool {
        let fits = |model: &LocalModel| model.class < self.count() && model.fits(z.len());
        self.count() > 0 && self.centers.cols() == z.len() && self.models.iter().all(fits)
    }

    fn classify(&self, z: &Block, out: &mut Block, classification: &mut Classification) {
        let Derived { digest, norms } = self.derived();
        let scorer = Scorer {
            numerics: self.numerics,
            centers: &self.centers,
            models: &self.models,
            norms,
        };
        let scores = self.memo.get_or_compute(digest, z, || scorer.scores(z));
        classification.clone_from(&scores.classification);
        let sharpness = Sharpness {
            omega: self.omega,
            tau: self.tau,
            numerics: self.numerics,
        };
        fused!(kernel::coordinates(
            sharpness,
            &scores.values,
            out,
            &mut classification.uniform
        ));
    }
}
