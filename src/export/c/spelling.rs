//! Numbers and functions as C spells them.

use crate::error::{Result, ensure};

/// The floating-point type of exported C.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Precision {
    /// `double`.
    #[default]
    Double,
    /// `float`, for a processor that has no double-precision unit.
    Single,
}

impl Precision {
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Precision::Double => "double",
            Precision::Single => "float",
        }
    }

    pub(super) fn bytes(self) -> usize {
        match self {
            Precision::Double => 8,
            Precision::Single => 4,
        }
    }

    fn suffix(self) -> &'static str {
        match self {
            Precision::Double => "",
            Precision::Single => "f",
        }
    }

    /// The shortest literal that gives the nearest number of the type.
    pub(super) fn literal(self, value: f64) -> Result<String> {
        let (digits, is_finite) = match self {
            Precision::Double => (format!("{value:?}"), value.is_finite()),
            Precision::Single => (format!("{:?}", value as f32), (value as f32).is_finite()),
        };
        ensure!(
            is_finite,
            Numerical: "the model holds {value:e}, which a `{}` cannot",
            self.type_name()
        );
        Ok(digits + self.suffix())
    }

    /// A function of the expression language. Where `repeats_arguments`, they must be plain.
    pub(super) fn call(self, function: &str, arguments: &[String]) -> String {
        let f = self.suffix();
        let real = self.type_name();
        match (function, arguments) {
            ("+" | "-" | "*" | "/", [a, b]) => format!("({a} {function} {b})"),
            ("<" | "<=" | ">" | ">=" | "==" | "!=", [a, b]) => {
                format!("({real})({a} {function} {b})")
            }
            ("&&" | "||", [a, b]) => format!("({real})({a} != 0 {function} {b} != 0)"),
            ("neg", [a]) => format!("(-{a})"),
            ("if", [a, b, c]) => format!("({a} != 0 ? {b} : {c})"),
            ("clip", [a, b, c]) => format!("({a} < {b} ? {b} : {a} > {c} ? {c} : {a})"),
            ("min", [a, b]) => format!("({b} < {a} || isnan({b}) ? {b} : {a})"),
            ("max", [a, b]) => format!("({b} > {a} || isnan({b}) ? {b} : {a})"),
            ("mod", [a, b]) => format!("({a} - {b} * floor{f}({a} / {b}))"),
            ("sign", [a]) => format!("({a} > 0 ? 1 : {a} < 0 ? -1 : {a})"),
            ("abs", [a]) => format!("fabs{f}({a})"),
            ("^", [a, b]) => format!("pow{f}({a}, {b})"),
            _ => format!("{function}{f}({})", arguments.join(", ")),
        }
    }
}

pub(super) fn repeats_arguments(function: &str) -> bool {
    matches!(function, "clip" | "min" | "max" | "mod" | "sign")
}
