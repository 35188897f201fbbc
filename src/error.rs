//! The one error type: a kind, and a sentence that names the place and the cause.

use std::collections::VecDeque;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

/// What kind of thing went wrong, for a program to branch on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A parameter or a call that is not valid.
    Invalid,
    /// A manifest that cannot be read or expanded.
    Manifest,
    /// A name that nothing has.
    UnknownName,
    /// Data that cannot be read, or cannot serve as asked.
    Data,
    /// A stored model, results folder or cache that is damaged, or is from a later release.
    Format,
    /// A request beyond a stated limit, or beyond the machine's memory.
    Limit,
    /// A computation that overflowed or did not converge.
    Numerical,
    /// The operating system refused.
    Io,
    /// The caller asked to stop.
    Cancelled,
    /// A fault in koopflow.
    Internal,
}

/// What went wrong, ready to show to a user.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error of this kind, with no further source.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Error {
        Error {
            kind,
            message: message.into(),
            source: None,
        }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The place and the cause; a line for each, if there are several.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Gives a kind to an error that has only the general one.
    pub(crate) fn or_kind(mut self, kind: ErrorKind) -> Error {
        if self.kind == ErrorKind::Invalid {
            self.kind = kind;
        }
        self
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Error) -> bool {
        self.kind == other.kind && self.message == other.message
    }
}

impl Eq for Error {}

/// The result of anything in koopflow that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// `error!("...")` is `Invalid`; `error!(Limit: "...")` names another kind. `bail!` and `ensure!` take the same.
macro_rules! error {
    ($kind:ident: $($message:tt)*) => {
        $crate::error::Error::new($crate::error::ErrorKind::$kind, format!($($message)*))
    };
    ($($message:tt)*) => { $crate::error::error!(Invalid: $($message)*) };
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

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> At<T> for Result<T, E> {
    fn at(self, place: impl Display) -> Result<T> {
        self.map_err(|cause| placed(&place, cause.into()))
    }
}

/// Our own errors keep their kind and source. Another library's error becomes the source.
fn placed(place: &dyn Display, cause: Box<dyn std::error::Error + Send + Sync>) -> Error {
    let message = format!("{place}: {cause}");
    match cause.downcast::<Error>() {
        Ok(own) => Error { message, ..*own },
        Err(foreign) => {
            let is_io = foreign.is::<std::io::Error>();
            let kind = if is_io {
                ErrorKind::Io
            } else {
                ErrorKind::Invalid
            };
            Error {
                kind,
                message,
                source: Some(foreign.into()),
            }
        }
    }
}

/// Where the latest panics happened, by message. A panic may be caught on another thread.
static PANICS: Mutex<VecDeque<(String, String)>> = Mutex::new(VecDeque::new());

/// Has panics told only through the errors of `guarded`, with their place in the source.
pub(crate) fn silence_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or(NO_DETAILS).to_owned();
        let place = panic.location().map(ToString::to_string);
        let mut panics = PANICS.lock().unwrap_or_else(PoisonError::into_inner);
        panics.truncate(64);
        panics.push_front((message, place.unwrap_or_default()));
    }));
}

const NO_DETAILS: &str = "no details";

/// Turns a panic into an error, so that a file which trips a decoder fails one node and not the run.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let literal = panic.downcast_ref::<&str>().copied();
        let message = formatted.or(literal).unwrap_or(NO_DETAILS);
        let panics = PANICS.lock().unwrap_or_else(PoisonError::into_inner);
        let known = panics.iter().find(|(other, _)| other == message);
        let place = known.map_or(String::new(), |(_, place)| format!(" (at {place})"));
        Err(error!(Internal: "damaged input, or a fault in koopflow: {message}{place}"))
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
        None => error!(UnknownName: "unknown {what} `{name}`; there are none here"),
        Some(near) if likeness(near) > 0.8 => {
            error!(UnknownName: "unknown {what} `{name}`; did you mean `{near}`?")
        }
        Some(_) => {
            let more = if known.len() > LISTED { ", ..." } else { "" };
            error!(UnknownName: "unknown {what} `{name}`; expected one of: {}{more}",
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_on_another_thread_keeps_its_place() {
        let usual = std::panic::take_hook();
        silence_panics();
        let line = line!() + 1;
        let fail = || panic!("no such row");
        let caught = guarded::<()>(|| rayon::join(|| Ok(()), fail).0);
        std::panic::set_hook(usual);
        let place = format!("no such row (at src/error.rs:{line}:");
        assert!(caught.unwrap_err().message().contains(&place));
    }
}
