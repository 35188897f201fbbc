//! What every kind of dictionary implements, and what it may learn from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
use crate::numerics::Matrix;
use crate::numerics::algebra::block::Block;
use crate::param::Files;

/// The most regressors (features and inputs) in a design.
pub(crate) const MAX_FEATURES: usize = 10_000;

pub(crate) fn ensure_size(features: f64) -> Result<()> {
    let advice = "lower the degree, the delays or the count";
    ensure!(
        features <= MAX_FEATURES as f64,
        Limit: "{features:.0} features are over the limit of {MAX_FEATURES}: {advice}"
    );
    Ok(())
}

/// The units in which a kernel measures distance.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Distance {
    /// Standard deviations of each entry of the training states. Where there is no data at all, as
    /// in a `select` on a system, the same as `raw`.
    #[default]
    Standardized,
    /// The data's own units, or z-scores under `scale: true`.
    Raw,
}

/// What a recipe may learn from.
pub(crate) struct Training<'a> {
    /// The names of the entries of `z`.
    pub names: &'a [String],
    /// Their means and standard deviations, in the data's units; empty without data.
    pub moments: &'a [[f64; 2]],
    /// Whether the dictionary sees z-scores.
    pub scaled: bool,
    /// At most so many scaled `z` of the training transitions, in time order.
    pub points: &'a dyn Fn(usize) -> Matrix,
    pub read: &'a dyn Fn(&Files) -> Result<Matrix>,
}

impl Training<'_> {
    /// Takes points from the data's units to the dictionary's.
    pub fn scale(&self, points: &Matrix) -> Matrix {
        standardized(points, if self.scaled { self.moments } else { &[] })
    }

    /// The origin and the unit of `distance` along each entry of the scaled `z`; empty for 0 and 1.
    pub fn frame(&self, distance: Distance) -> &[[f64; 2]] {
        if distance == Distance::Raw || self.scaled {
            &[]
        } else {
            self.moments
        }
    }
}

/// The z-scores of points, one to a row; the points themselves if `moments` is empty.
pub(crate) fn standardized(points: &Matrix, moments: &[[f64; 2]]) -> Matrix {
    points.map(|_, j, x| match moments.get(j) {
        Some([mean, deviation]) => (x - mean) / deviation,
        None => x,
    })
}

/// Takes a feature, an entry of `z`, and in each lane the derivative of the one by the other.
pub(crate) type Slopes<'a> = &'a mut dyn FnMut(usize, usize, &[f64]);

/// What a simplex map observed about each lane.
#[derive(Debug, Clone, Default)]
pub(crate) struct Classification {
    pub labels: Vec<usize>,
    /// KAHM only: whether the labelled class has the strictly least score.
    pub margins: Vec<bool>,
    /// KAHM only: how many local models underflowed.
    pub underflows: Vec<u32>,
    /// KAHM only: whether the coordinates fell back to uniform.
    pub uniform: Vec<bool>,
}

pub(super) trait Recipe {
    type Map;

    /// Whether it cannot do without data.
    fn learns(&self) -> bool {
        false
    }

    /// Whether it takes its units from the data, if there is any.
    fn standardizes(&self) -> bool {
        false
    }

    fn learn(&self, training: &Training) -> Result<Self::Map>;
}

/// A fitted dictionary whose features follow `z` itself, so that the states can be read out.
pub(crate) trait FeatureMap {
    /// How many features it adds.
    fn count(&self) -> usize;

    fn names(&self, z: &[String]) -> Vec<String>;

    /// Whether its parts agree with each other and with the entries `z`, as a stored one may not.
    fn fits(&self, z: &[String]) -> bool;

    /// Whether it reads `z` as it was before scaling.
    fn reads_raw(&self) -> bool {
        false
    }

    /// Writes its features from row `first` on. The leading rows hold the scaled `z`.
    fn extend(&self, raw: &Block, block: &mut Block, first: usize);

    /// Visits its derivatives by the `z` that it reads, each at most once. It may leave zeros out.
    fn differentiate(&self, z: &Block, visit: Slopes);

    /// The entries of `z` that each feature is the product of, if all are monomials.
    fn monomials(&self) -> &[Vec<usize>] {
        &[]
    }
}

/// A fitted dictionary whose features take the place of `z`: nonnegative, and summing to one.
pub(crate) trait SimplexMap {
    /// How many classes it has.
    fn count(&self) -> usize;

    fn names(&self, _z: &[String]) -> Vec<String> {
        (1..=self.count())
            .map(|class| format!("class{class}"))
            .collect()
    }

    /// Whether its parts agree with each other and with the entries `z`, as a stored one may not.
    fn fits(&self, z: &[String]) -> bool;

    /// Writes the coordinates of each lane of the scaled `z` to `out`, and replaces `classification`.
    fn classify(&self, z: &Block, out: &mut Block, classification: &mut Classification);
}
