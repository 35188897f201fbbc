//! The compiled part of the Python package. `koopflow/_native.pyi` lists what it offers.

mod binding;
mod episodes;
mod models;
mod studies;
mod tables;
mod work;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use super::*;

    #[pymodule_export]
    use binding::Opaque;
    #[pymodule_export]
    use episodes::table_of_episodes;
    #[pymodule_export]
    use models::{
        diagnose, equations, linearization, load_model, model_from_json, model_report,
        model_to_json, predict_columns, predict_log, predictor, save_model,
    };
    #[pymodule_export]
    use studies::{
        compute, open_results, results_model, results_report, results_stages, results_table, run,
    };
    #[pymodule_export]
    use tables::{save_table, table_of_columns, table_of_stream};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    #[pymodule_export]
    const CODE_DIGEST: &str = koopflow::CODE_DIGEST;

    /// Runs the command, and gives its exit code.
    #[pyfunction]
    fn command(py: Python, arguments: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| koopflow::cli::main_of_script(arguments))
    }
}
