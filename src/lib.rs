//! A pipeline engine for Koopman system identification.
//!
//! Run a manifest, and read its results:
//!
//! ```
//! use koopflow::{Manifest, Pipeline, Results, RunOptions};
//!
//! let text = "
//! version: 1
//! stages:
//!   train: {kind: simulate, system: duffing, steps: 2000}
//!   features: {kind: lift, data: train, dictionary: {kind: polynomial, degree: 3}}
//!   design: {kind: standardize, features: features}
//!   model: {kind: fit, design: design}
//! ";
//! let folder = tempfile::tempdir()?;
//! let options = RunOptions::new(folder.path().join("cache"), folder.path().join("results"));
//! let summary = Pipeline::new(Manifest::parse(text, "study.yaml")?)?.run(&options, &())?;
//! assert_eq!(summary.total.executed, 4);
//! let errors = Results::open(&options.out)?.table("model")?.numbers("one_step_state_rmse")?;
//! assert!(errors[0] < 1e-4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Or call the [`numerics`] on plain matrices:
//!
//! ```
//! use koopflow::numerics::certify::{Thresholds, certify};
//! use koopflow::numerics::{Data, Design, Layout, LiftOptions, Matrix, fit::Fit};
//!
//! // Rows of [x, u], where the next x is 0.9 x + 0.5 u.
//! let mut rows = vec![[0.0, 1.0]];
//! for k in 1..200 {
//!     let [x, u] = rows[k - 1];
//!     rows.push([0.9 * x + 0.5 * u, ((k * k) as f64).sin()]);
//! }
//! let data = Data::from_episodes(Layout::numbered(1, 1), &[Matrix::from_rows(&rows)?])?;
//! let lift = std::sync::Arc::new(LiftOptions::default().learn(&data)?);
//! let design = Design::of(&lift, &data)?;
//! assert_eq!(certify(&design, &lift, &data, Thresholds::default())?.verdict, "ok");
//! let (model, _) = Fit::default().run(&design, &lift, None)?;
//! assert!((model.a()[(0, 0)] - 0.9).abs() < 1e-12 && (model.b()[(0, 0)] - 0.5).abs() < 1e-12);
//! # Ok::<(), koopflow::Error>(())
//! ```

#![warn(missing_docs)]
#![forbid(unsafe_code)]

pub mod audit;
#[doc(hidden)]
pub mod cli;
mod cluster;
mod engine;
mod error;
mod export;
pub mod expr;
mod io;
mod logs;
mod manifest;
mod memory;
pub mod numerics;
mod os;
pub mod param;
mod pipeline;
mod reading;
mod report;
mod results;
mod simd;
mod stages;
mod store;
pub mod table;

pub use cluster::Slurm;
pub use engine::{CODE_DIGEST, Cancellation, Observer};
#[doc(hidden)]
pub use error::guarded;
pub use error::{Error, ErrorKind, Result};
pub use export::{Precision, PredictedLog};
pub use io::MemoryTable;
pub use manifest::Manifest;
pub use pipeline::{Pipeline, RunOptions};
pub use report::Report;
pub use results::Results;
pub use results::closing::Closing;
pub use results::computed::Computed;
pub use results::findings::Finding;
pub use results::plan::StagePlan;
pub use results::summary::{Counts, Summary};
pub use store::{Cache, Collection, Usage};

/// Reads a file as `init` and `load` do.
#[cfg(fuzzing)]
pub fn read_for_fuzzing(path: &std::path::Path) {
    io::fuzzing::read(path);
}
