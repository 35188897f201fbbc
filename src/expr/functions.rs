//! Operators and functions. All go through `libm`, so they give the same bits on every CPU.

macro_rules! functions {
    ($($variant:ident $name:literal $arity:literal => $body:expr,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub(crate) enum Function { $($variant),* }

        impl Function {
            pub(super) const ALL: &[(&str, Function)] = &[$(($name, Function::$variant)),*];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Function::$variant => $name),* }
            }

            pub(crate) fn arity(self) -> usize {
                match self { $(Function::$variant => $arity),* }
            }

            #[inline(always)]
            pub(super) fn apply(self, a: f64, b: f64, c: f64) -> f64 {
                match self {
                    $(Function::$variant => {
                        let body: fn(f64, f64, f64) -> f64 = $body;
                        body(a, b, c)
                    })*
                }
            }
        }
    };
}

functions! {
    Add "+" 2 => |a, b, _| a + b,
    Subtract "-" 2 => |a, b, _| a - b,
    Multiply "*" 2 => |a, b, _| a * b,
    Divide "/" 2 => |a, b, _| a / b,
    Power "^" 2 => |a, b, _| power(a, b),
    AddProduct "+*" 3 => |a, b, c| a + b * c,
    Negate "neg" 1 => |a, _, _| -a,
    Less "<" 2 => |a, b, _| f64::from(a < b),
    AtMost "<=" 2 => |a, b, _| f64::from(a <= b),
    Greater ">" 2 => |a, b, _| f64::from(a > b),
    AtLeast ">=" 2 => |a, b, _| f64::from(a >= b),
    Equal "==" 2 => |a, b, _| f64::from(a == b),
    Unequal "!=" 2 => |a, b, _| f64::from(a != b),
    And "&&" 2 => |a, b, _| f64::from(a != 0.0 && b != 0.0),
    Or "||" 2 => |a, b, _| f64::from(a != 0.0 || b != 0.0),
    If "if" 3 => |a, b, c| if a != 0.0 { b } else { c },
    Clip "clip" 3 => |a, b, c| if a < b { b } else if a > c { c } else { a },
    Min "min" 2 => |a, b, _| if b < a || b.is_nan() { b } else { a },
    Max "max" 2 => |a, b, _| if b > a || b.is_nan() { b } else { a },
    Modulo "mod" 2 => |a, b, _| a - b * libm::floor(a / b),
    Abs "abs" 1 => |a, _, _| a.abs(),
    Sign "sign" 1 => |a, _, _| if a == 0.0 { 0.0 } else { a.signum() },
    Floor "floor" 1 => |a, _, _| libm::floor(a),
    Ceil "ceil" 1 => |a, _, _| libm::ceil(a),
    Round "round" 1 => |a, _, _| libm::round(a),
    Sqrt "sqrt" 1 => |a, _, _| a.sqrt(),
    Exp "exp" 1 => |a, _, _| libm::exp(a),
    Log "log" 1 => |a, _, _| libm::log(a),
    Log10 "log10" 1 => |a, _, _| libm::log10(a),
    Sin "sin" 1 => |a, _, _| libm::sin(a),
    Cos "cos" 1 => |a, _, _| libm::cos(a),
    Tan "tan" 1 => |a, _, _| libm::tan(a),
    Asin "asin" 1 => |a, _, _| libm::asin(a),
    Acos "acos" 1 => |a, _, _| libm::acos(a),
    Atan "atan" 1 => |a, _, _| libm::atan(a),
    Atan2 "atan2" 2 => |a, b, _| libm::atan2(a, b),
    Sinh "sinh" 1 => |a, _, _| libm::sinh(a),
    Cosh "cosh" 1 => |a, _, _| libm::cosh(a),
    Tanh "tanh" 1 => |a, _, _| libm::tanh(a),
}

/// Whole powers up to this one are repeated products, which vectorize.
pub(super) fn small_power(exponent: f64) -> Option<usize> {
    ((1.0..=8.0).contains(&exponent) && exponent.fract() == 0.0).then_some(exponent as usize)
}

fn power(base: f64, exponent: f64) -> f64 {
    match small_power(exponent) {
        Some(n) => (1..n).fold(base, |product, _| product * base),
        None => libm::pow(base, exponent),
    }
}

impl Function {
    pub(super) fn named(name: &str) -> Option<Function> {
        Self::ALL
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, function)| *function)
    }

    pub(super) fn is_condition(self) -> bool {
        use Function::*;
        matches!(
            self,
            Less | AtMost | Greater | AtLeast | Equal | Unequal | And | Or
        )
    }
}
