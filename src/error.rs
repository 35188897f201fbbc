//! The one error type: a sentence that names the place and the cause.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What went wrong, ready to show to a user.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

/// The result of anything in koopflow that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

macro_rules! error {
    ($($message:tt)*) => { $crate::error::Error(format!($($message)*)) };
}

macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::error::error!($($message)*).into()) };
}

macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($message)*);
        }
    }};
}

pub(crate) use {bail, ensure, error};

/// Prefixes an error with where it happened.
pub(crate) trait At<T> {
    fn at(self, place: impl Display) -> Result<T>;
}

impl<T, E: Display> At<T> for Result<T, E> {
    fn at(self, place: impl Display) -> Result<T> {
        self.map_err(|cause| error!("{place}: {cause}"))
    }
}

/// Turns a panic into an error, so that a file which trips a decoder fails one node and not the run.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(error!(
            "damaged input, or a fault in koopflow: {}",
            message.unwrap_or("no details")
        ))
    })
}

/// The message for a name that is not among `known`, with the nearest one if it is close.
pub(crate) fn unknown<S: AsRef<str>>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = S>,
) -> Error {
    const LISTED: usize = 24;
    let known: Vec<String> = known.into_iter().map(|k| k.as_ref().to_owned()).collect();
    let likeness = |k: &String| strsim::jaro_winkler(&k.to_lowercase(), &name.to_lowercase());
    let nearest = known
        .iter()
        .rev()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest {
        None => error!("unknown {what} `{name}`; there are none here"),
        Some(near) if likeness(near) > 0.8 => {
            error!("unknown {what} `{name}`; did you mean `{near}`?")
        }
        Some(_) => {
            let more = if known.len() > LISTED { ", ..." } else { "" };
            error!(
                "unknown {what} `{name}`; expected one of: {}{more}",
                known[..known.len().min(LISTED)].join(", ")
            )
        }
    }
}

/// The position of `name` among `known`: exact, or else whatever its letter case and padding.
pub(crate) fn position_of(what: &str, name: &str, known: &[String]) -> Result<usize> {
    let fold = |text: &str| text.trim().to_lowercase();
    let matching = |same: &dyn Fn(&str) -> bool| {
        (0..known.len())
            .filter(|&i| same(&known[i]))
            .collect::<Vec<_>>()
    };
    let mut found = matching(&|k| k.trim() == name.trim());
    if found.is_empty() {
        found = matching(&|k| fold(k) == fold(name));
    }
    match found[..] {
        [only] => Ok(only),
        [] => Err(unknown(
            what,
            name,
            known.iter().map(|k| k.trim()).filter(|k| !k.is_empty()),
        )),
        [a, b, ..] => {
            bail!(
                "{what} `{name}` is ambiguous: it matches `{}` ({}) and `{}` ({})",
                known[a],
                a + 1,
                known[b],
                b + 1
            )
        }
    }
}
