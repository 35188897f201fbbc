//! Dictionaries of observables. Each kind is one file and one line in `dictionaries!`.
//!
//! A kind is a `Recipe` (its parameters) that learns a `FeatureMap` (what is stored and exported).

mod centers;
mod columns;
mod expressions;
mod fourier;
mod kahm;
mod kahm_kernel;
mod kahm_memo;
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
pub use kahm::{Kahm, Numerics};
pub use map::Distance;
use map::Recipe;
pub(crate) use map::{Classification, FeatureMap, Slopes, Training, ensure_size, standardized};
pub use nearest::{Clusters, KmeansDistance, KmeansHard, KmeansRbf};
pub use polynomial::Polynomial;
pub use rbf::{Rbf, Shape};
pub use table::Table;

macro_rules! dictionaries {
    ($($(#[doc = $doc:literal])* $kind:ident => $map:ty,)*) => {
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
            pub fn get(&self) -> &dyn FeatureMap {
                match self { $(Map::$kind(map) => map,)* }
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

            /// Appends its maps, each with whether it is multiplied by the inputs. `None` is the state itself.
            fn collect(&self, training: &Training, bilinear: bool, maps: &mut Vec<(Option<Map>, bool)>) -> Result<()> {
                match self {
                    Dictionary::Identity => maps.push((None, bilinear)),
                    $(Dictionary::$kind(recipe) => maps.push((Some(Map::$kind(recipe.learn(training)?)), bilinear)),)*
                    Dictionary::Bilinear { of } => of.collect(training, true, maps)?,
                    Dictionary::Joined(parts) => {
                        parts.iter().try_for_each(|part| part.collect(training, bilinear, maps))?;
                    }
                }
                Ok(())
            }
        }
    };
}

dictionaries! {
    /// All monomials of degree 1 to `degree`, graded lexicographic, with no constant.
    Polynomial => polynomial::Monomials,
    /// Radial basis functions around centers.
    Rbf => rbf::RadialBasis,
    /// Random Fourier features of a Gaussian kernel.
    Fourier => fourier::FourierBasis,
    /// Your own observables.
    Expressions => expressions::Observables,
    /// Simplex coordinates from kernel affine hull machines.
    Kahm => kahm::Machines,
    /// Simplex coordinates: one for the nearest center, zero for the others.
    KmeansHard => nearest::Weights,
    /// Simplex coordinates proportional to 1 / (distance + 1e-8).
    KmeansDistance => nearest::Weights,
    /// Gaussian simplex coordinates, as wide as the median distance between centers.
    KmeansRbf => nearest::Weights,
    /// Simplex coordinates and a class for each state of a chain.
    Table => Table,
    /// Simplex coordinates and labels computed elsewhere and loaded as states.
    Columns => columns::Selection,
}

impl Dictionary {
    /// The fitted maps, and the positions of the features that are multiplied by the inputs.
    pub(crate) fn learn(&self, training: &Training) -> Result<(Vec<Map>, Vec<usize>)> {
        let mut parts = Vec::new();
        self.collect(training, false, &mut parts)?;
        let simplex = parts
            .iter()
            .flat_map(|part| &part.0)
            .any(|map| map.get().is_simplex());
        ensure!(
            !simplex || (parts.len() == 1 && !parts[0].1),
            "simplex coordinates cannot be joined or bilinear"
        );
        let mut first = training.names.len();
        let mut bilinear: Vec<usize> = if parts.iter().any(|part| part.1) {
            (0..first).collect()
        } else {
            Vec::new()
        };
        for (map, multiplied) in &parts {
            let count = map.as_ref().map_or(0, |map| map.get().count());
            bilinear.extend((first..first + count).filter(|_| *multiplied));
            first += count;
        }
        Ok((
            parts.into_iter().filter_map(|part| part.0).collect(),
            bilinear,
        ))
    }
}
