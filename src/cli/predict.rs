//! `koopflow predict`.

use std::path::PathBuf;
use std::sync::Arc;

use super::init::DialectArguments;
use super::{CacheArgument, Outcome, terminal};
use crate::error::{At, Result, bail, ensure};
use crate::io::InputFile;
use crate::numerics::Model;
use crate::numerics::predict::{self, Predictor};
use crate::{PredictedLog, Results};

/// Predict a log's outputs from its inputs, with a band
#[derive(clap::Args)]
#[command(after_help = "Examples:
  koopflow predict model.json new.csv --to predicted.csv
  koopflow predict results/plant new.csv --stage best --warmup 50 --to predicted.csv
  koopflow predict model.json new.csv --ahead 10 --level 0.95 --to predicted.parquet")]
pub(super) struct Predict {
    /// An exported model (.json, .npz or .mat), or results with --stage
    model: PathBuf,
    /// The inputs on every row, and the outputs on as many leading rows as were measured
    log: PathBuf,
    /// A .csv, .parquet, .json, .npz or .mat file
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// The stage of the results that gives the model
    #[arg(long)]
    stage: Option<String>,
    /// Which node, if the stage has several
    #[arg(long, value_name = "AXIS=VALUE", requires = "stage")]
    case: Vec<String>,
    /// Use every measurement, and predict H steps on
    #[arg(long, value_name = "H")]
    ahead: Option<usize>,
    /// Use the measurements of at most this many leading rows, then run freely
    #[arg(long, value_name = "ROWS")]
    warmup: Option<usize>,
    /// The share of values that the band should hold
    #[arg(long, default_value_t = predict::Predict::default().level)]
    level: f64,
    #[command(flatten)]
    dialect: DialectArguments,
    #[command(flatten)]
    cache: CacheArgument,
}

impl Predict {
    pub fn run(self) -> Outcome {
        let options = predict::Predict {
            ahead: self.ahead,
            warmup: self.warmup,
            level: self.level,
        };
        options.validate()?;
        PredictedLog::ensure_can_save(&self.to, [&self.model, &self.log])?;
        let predictor = Predictor::new(self.model()?).at(self.model.display())?;
        let log = InputFile::open(self.log.display().to_string(), self.log.clone())?;
        let predicted = predictor.log(&log, &self.dialect.dialect()?, &options, &|_| Ok(()))?;
        predicted.save(&self.to)?;
        for note in &predicted.notes {
            terminal::complain("warning", note);
        }
        Ok(())
    }

    fn model(&self) -> Result<Arc<Model>> {
        let is_archive = self
            .model
            .extension()
            .is_some_and(|extension| extension == "zip");
        if !self.model.is_dir() && !is_archive {
            ensure!(
                self.stage.is_none(),
                "{}: --stage needs a results folder or archive, and this is none",
                self.model.display()
            );
            return Model::load(&self.model).map(Arc::new);
        }
        let results = Results::open(&self.model)?;
        results.ensure_spared(&self.to)?;
        let Some(stage) = &self.stage else {
            bail!(
                "name the model with --stage; {}",
                results.stages_with_models()
            );
        };
        results.model(stage, &self.case, &self.cache.cache)
    }
}
