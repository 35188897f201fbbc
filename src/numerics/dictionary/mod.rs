//! Dictionaries of observables. Each kind is one file and one line in `dictionaries!`.
//!
//! A kind is a `Recipe` (its parameters) that learns a map (what is stored and exported): a
//! `FeatureMap`, or for simplex coordinates a `SimplexMap`.

mod centers;
mod columns;
mod expressions;
mod fourier;
mod kahm;
mod kmeans;
mod map;
mod nearest;
mod polynomial;
mod rbf;
mod table;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};
pub use centers::Centers;
pub use columns::Columns;
pub use expressions::Expressions;
pub use fourier::Fourier;
pub(crate) use kahm::ScoreMemo;
pub use kahm::{Kahm, Numerics};
pub use map::Distance;
use map::Recipe;
pub(crate) use map::{
    Classification, FeatureMap, SimplexMap, Slopes, Training, ensure_size, standardized,
};
pub use nearest::{Clusters, KmeansDistance, KmeansHard, KmeansRbf};
pub use polynomial::Polynomial;
pub use rbf::{Rbf, Shape};
pub use table::Table;

/// What a fitted dictionary is to a lift.
pub(crate) enum Role<'a> {
    Features(&'a dyn FeatureMap),
    Simplex(&'a dyn SimplexMap),
}

/// One of the dictionaries that a lift joins.
struct Part {
    /// `None` is the state itself.
    map: Option<Map>,
    /// Whether its features are multiplied by the inputs.
    bilinear: bool,
}

macro_rules! dictionaries {
    ($($(#[doc = $doc:literal])* $kind:ident => $role:ident($map:ty),)*) => {
        /// The observables of a lift. Unless they are simplex coordinates, the features start with the state itself.
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        pub enum Dictionary {
            /// The state alone: a linear model.
            #[default]
            Identity,
            $($(#[doc = $doc])* $kind($kind),)*
            /// Features that also enter the regression multiplied by each input.
            Bilinear {
                /// The features to multiply.
                #[serde(default)]
                of: Box<Dictionary>,
            },
            /// Several dictionaries joined.
            #[serde(rename = "list")]
            Joined(Vec<Dictionary>),
        }

        /// A fitted dictionary.
        #[derive(Debug, Clone, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub(crate) enum Map { $($kind($map),)* }

        impl Map {
            #[inline]
            pub fn role(&self) -> Role<'_> {
                match self { $(Map::$kind(map) => Role::$role(map),)* }
            }
        }

        impl Dictionary {
            /// Whether it must be fitted to data.
            pub fn learns(&self) -> bool {
                match self {
                    Dictionary::Identity => false,
                    $(Dictionary::$kind(recipe) => recipe.learns(),)*
                    Dictionary::Bilinear { of } => of.learns(),
                    Dictionary::Joined(parts) => parts.iter().any(Dictionary::learns),
                }
            }

            /// Whether it takes its units from the data, if there is any.
            pub(crate) fn standardizes(&self) -> bool {
                match self {
                    Dictionary::Identity => false,
                    $(Dictionary::$kind(recipe) => recipe.standardizes(),)*
                    Dictionary::Bilinear { of } => of.standardizes(),
                    Dictionary::Joined(parts) => parts.iter().any(Dictionary::standardizes),
                }
            }

            fn collect(&self, training: &Training, bilinear: bool, parts: &mut Vec<Part>) -> Result<()> {
                match self {
                    Dictionary::Identity => parts.push(Part { map: None, bilinear }),
                    $(Dictionary::$kind(recipe) => {
                        let map = Some(Map::$kind(recipe.learn(training)?));
                        parts.push(Part { map, bilinear });
                    })*
                    Dictionary::Bilinear { of } => of.collect(training, true, parts)?,
                    Dictionary::Joined(joined) => {
                        for dictionary in joined {
                            dictionary.collect(training, bilinear, parts)?;
                        }
                    }
                }
                Ok(())
            }
        }
    };
}

dictionaries! {
    /// All monomials of degree 1 to `degree`, graded lexicographic, with no constant.
    Polynomial => Features(polynomial::Monomials),
    /// Radial basis functions around centers.
    Rbf => Features(rbf::RadialBasis),
    /// Random Fourier features of a Gaussian kernel.
    Fourier => Features(fourier::FourierBasis),
    /// Your own observables.
    Expressions => Features(expressions::Observables),
    /// Simplex coordinates from kernel affine hull machines.
    Kahm => Simplex(kahm::Machines),
    /// Simplex coordinates: one for the nearest center, zero for the others.
    KmeansHard => Simplex(nearest::Weights),
    /// Simplex coordinates proportional to 1 / (distance + 1e-8).
    KmeansDistance => Simplex(nearest::Weights),
    /// Gaussian simplex coordinates, as wide as the median distance between centers.
    KmeansRbf => Simplex(nearest::Weights),
    /// Simplex coordinates and a class for each state of a chain.
    Table => Simplex(Table),
    /// Simplex coordinates and labels computed elsewhere and loaded as states.
    Columns => Simplex(columns::Selection),
}

impl Dictionary {
    /// The fitted maps, and the positions of the features that are multiplied by the inputs.
    pub(crate) fn learn(&self, training: &Training) -> Result<(Vec<Map>, Vec<usize>)> {
        let mut parts = Vec::new();
        self.collect(training, false, &mut parts)?;
        let is_alone = parts.len() == 1;
        let mut first = training.names.len();
        let mut bilinear = Vec::new();
        if parts.iter().any(|part| part.bilinear) {
            bilinear.extend(0..first);
        }
        for part in &parts {
            match part.map.as_ref().map(Map::role) {
                Some(Role::Features(map)) => {
                    if part.bilinear {
                        bilinear.extend(first..first + map.count());
                    }
                    first += map.count();
                }
                Some(Role::Simplex(_)) => ensure!(
                    is_alone && !part.bilinear,
                    "simplex coordinates cannot be joined or bilinear"
                ),
                None => {}
            }
        }
        let maps = parts.into_iter().filter_map(|part| part.map).collect();
        Ok((maps, bilinear))
    }
}
