//! The mathematics, usable on plain matrices: it knows nothing of YAML, Arrow or the cache.
//!
//! A [`Data`] set and a [`Lift`] give a [`Design`], which [`certify`] judges and [`fit`] turns into
//! a [`Model`]. Sums run over fixed blocks in a fixed order, so the thread count never changes a bit.

pub(crate) mod algebra;
pub mod certify;
pub mod control;
mod data;
mod design;
pub mod diagnose;
pub mod dictionary;
pub mod evaluate;
pub mod fit;
pub mod identify;
mod lift;
mod limits;
pub mod model;
pub mod predict;
mod random;
pub mod risk;
pub mod sampling;
pub mod simplex;
pub mod spectrum;
pub mod statistics;
pub mod systems;

pub use algebra::matrix::Matrix;
pub use data::{Data, Layout, Origin, Piece, Suspect};
pub use design::Design;
pub use lift::embedding::Embedding;
pub use lift::{Lift, LiftOptions};
pub use limits::{Bounds, Limits};
pub use model::{Lifted, Model};
pub(crate) use random::Streams;
