//! Times the numerics through the library, at one size and at ten times that: `cargo bench`. Prints Markdown.

use std::sync::Arc;
use std::time::Instant;

use koopflow::numerics::certify::certify;
use koopflow::numerics::dictionary::{Dictionary, Polynomial};
use koopflow::numerics::evaluate::Evaluation;
use koopflow::numerics::fit::{Fit, Method};
use koopflow::numerics::systems::{Simulation, System};
use koopflow::numerics::{Design, LiftOptions, spectrum};

type Times = Vec<(&'static str, f64)>;

fn timed<T>(
    times: &mut Times,
    name: &'static str,
    work: impl Fn() -> koopflow::Result<T>,
) -> koopflow::Result<T> {
    work()?;
    let began = Instant::now();
    let result = work();
    times.push((name, began.elapsed().as_secs_f64()));
    result
}

fn measure(episodes: usize) -> koopflow::Result<Times> {
    let mut all = Times::new();
    let times = &mut all;
    let simulation = Simulation {
        episodes,
        ..Simulation::new(System::VanDerPol { mu: 1.0 }, 1000)
    };
    let data = timed(times, "Simulation::run", || simulation.run(&0.into()))?;
    let dictionary = Dictionary::Polynomial(Polynomial { degree: 2 });
    let options = LiftOptions {
        dictionary,
        scale: true,
        ..Default::default()
    };
    let lift = Arc::new(timed(times, "LiftOptions::learn", || options.learn(&data))?);
    let design = timed(times, "Design::of", || Design::of(&lift, &data))?;
    timed(times, "certify", || {
        certify(&design, &lift, &data, Default::default())
    })?;
    let fit = |method: Method| {
        Fit {
            method,
            ..Default::default()
        }
        .run(&design, &lift, Some(&data))
    };
    let (model, _) = timed(times, "Fit::run, ridge", || fit(Method::Ridge))?;
    timed(times, "Fit::run, multistep", || {
        fit(Method::Multistep {
            horizon: Some(20),
            iterations: 5,
        })
    })?;
    timed(times, "Evaluation::run", || {
        Evaluation::default().run(&model, &data, None)
    })?;
    timed(times, "spectrum::modes", || spectrum::modes(&model, &data))?;
    Ok(all)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(1)
        .build_global()?;
    println!("| call | 100,000 rows | 1,000,000 rows |\n| --- | --- | --- |");
    for ((name, small), (_, large)) in measure(100)?.into_iter().zip(measure(1000)?) {
        println!(
            "| `{name}` | {:.2} ms | {:.2} ms |",
            1e3 * small,
            1e3 * large
        );
    }
    Ok(())
}
