//! The mathematics, usable on plain matrices: it knows nothing of YAML, Arrow or the cache.
//!
//! A [`Data`] set and a [`Lift`] give a [`Design`], which [`certify`] judges and [`fit`] turns into
//! a [`Model`]. Sums run over fixed blocks in a fixed order, so the thread count never changes a bit.

mod block;
pub mod certify;
pub mod control;
mod data;
mod design;
pub mod dictionary;
mod elementary;
mod embedding;
pub mod evaluate;
pub mod fit;
mod geometry;
mod kmeans;
mod lift;
mod limits;
mod matrix;
mod model;
mod parallel;
mod random;
pub mod risk;
pub mod sampling;
pub mod simplex;
pub mod spectrum;
pub mod statistics;
pub mod systems;
mod transitions;

pub use data::{Data, Layout, Origin, Piece};
pub use design::Design;
pub use embedding::Embedding;
pub use lift::{Lift, LiftOptions};
pub use limits::{Bounds, Limits};
pub use matrix::Matrix;
pub use model::Model;
pub(crate) use random::Streams;
