//! Exact derivatives of expressions, by the chain rule as they are compiled.
//!
//! At a kink the derivative is that of the branch taken; at a jump, and for `abs` at 0, it is 0.

use std::f64::consts::LOG10_E;

use super::machine::{Builder, Register};
use super::{Expression, Function};
use crate::error::Result;

/// A value and its derivative, which is `None` where it is zero throughout.
#[derive(Clone, Copy)]
struct Dual {
    value: Register,
    slope: Option<Register>,
}

impl Builder {
    /// The derivative of `expression` by the variable `by`, or `None` if it is zero throughout.
    pub fn derivative(
        &mut self,
        expression: &Expression,
        variables: &[(&str, Register)],
        by: &str,
    ) -> Result<Option<Register>> {
        let one = self.number(1.0);
        let mut duals = Vec::new();
        for &(name, value) in variables {
            let slope = (name == by).then_some(one);
            duals.push((name, Dual { value, slope }));
        }
        let constant = |builder: &mut Builder, number: f64| Dual {
            value: builder.number(number),
            slope: None,
        };
        Ok(expression.fold(&duals, self, constant, Self::dual)?.slope)
    }

    fn dual(&mut self, function: Function, arguments: [Dual; 3]) -> Dual {
        let values = arguments.map(|argument| argument.value);
        let value = self.call(function, values);
        let zero = self.number(0.0);
        let mut sum = None;
        for (position, argument) in arguments[..function.arity()].iter().enumerate() {
            let Some(inner) = argument.slope else {
                continue;
            };
            let Some(outer) = self.partial(function, position, values, value) else {
                continue;
            };
            // A zero wins over an infinity or a NaN, as `sqrt(max(x, 0))` needs below 0.
            let product = self.binary(Function::Multiply, outer, inner);
            let product = self.call(Function::If, [inner, product, zero]);
            let term = self.call(Function::If, [outer, product, zero]);
            sum = Some(sum.map_or(term, |sum| self.binary(Function::Add, sum, term)));
        }
        Dual { value, slope: sum }
    }

    /// The derivative of `value = function(a, b, c)` by the argument at `position`.
    fn partial(
        &mut self,
        function: Function,
        position: usize,
        [a, b, c]: [Register; 3],
        value: Register,
    ) -> Option<Register> {
        use Function::*;
        let one = self.number(1.0);
        let zero = self.number(0.0);
        Some(match (function, position) {
            (Less | AtMost | Greater | AtLeast | Equal | Unequal | And | Or, _) => return None,
            (Sign | Floor | Ceil | Round, _) | (If, 0) => return None,
            (Add, _) | (Subtract | AddProduct | Modulo, 0) => one,
            (Subtract | Negate, _) => self.number(-1.0),
            (Multiply, 0) | (AddProduct, 2) => b,
            (Multiply, _) => a,
            (AddProduct, _) => c,
            (Divide, 0) => self.binary(Divide, one, b),
            (Divide, _) => {
                let ratio = self.binary(Divide, value, b);
                self.unary(Negate, ratio)
            }
            (Power, 0) => {
                let exponent = self.binary(Subtract, b, one);
                let power = self.binary(Power, a, exponent);
                self.binary(Multiply, b, power)
            }
            (Power, _) => {
                let logarithm = self.unary(Log, a);
                self.binary(Multiply, value, logarithm)
            }
            (If, 1) => self.binary(Unequal, a, zero),
            (If, _) => self.binary(Equal, a, zero),
            (Clip, 0) | (Min | Max, 0) => self.binary(Equal, value, a),
            (Min | Max, _) => self.binary(Unequal, value, a),
            (Clip, 1) => self.binary(Less, a, b),
            (Clip, _) => self.binary(Greater, a, c),
            (Modulo, _) => {
                let ratio = self.binary(Divide, a, b);
                let turns = self.unary(Floor, ratio);
                self.unary(Negate, turns)
            }
            (Abs, _) => self.unary(Sign, a),
            (Sqrt, _) => {
                let twice = self.binary(Add, value, value);
                self.binary(Divide, one, twice)
            }
            (Exp, _) => value,
            (Log, _) => self.binary(Divide, one, a),
            (Log10, _) => {
                let factor = self.number(LOG10_E);
                self.binary(Divide, factor, a)
            }
            (Sin, _) => self.unary(Cos, a),
            (Cos, _) => {
                let sine = self.unary(Sin, a);
                self.unary(Negate, sine)
            }
            (Tan, _) => self.call(AddProduct, [one, value, value]),
            (Asin | Acos, _) => {
                let sign = self.number(if function == Asin { 1.0 } else { -1.0 });
                let rest = self.one_minus_square(a);
                let root = self.unary(Sqrt, rest);
                self.binary(Divide, sign, root)
            }
            (Atan, _) => {
                let sum = self.call(AddProduct, [one, a, a]);
                self.binary(Divide, one, sum)
            }
            (Atan2, _) => {
                let square = self.binary(Multiply, a, a);
                let sum = self.call(AddProduct, [square, b, b]);
                let other = match position {
                    0 => b,
                    _ => self.unary(Negate, a),
                };
                self.binary(Divide, other, sum)
            }
            (Sinh, _) => self.unary(Cosh, a),
            (Cosh, _) => self.unary(Sinh, a),
            (Tanh, _) => self.one_minus_square(value),
        })
    }

    fn one_minus_square(&mut self, x: Register) -> Register {
        let one = self.number(1.0);
        let square = self.binary(Function::Multiply, x, x);
        self.binary(Function::Subtract, one, square)
    }

    fn unary(&mut self, function: Function, a: Register) -> Register {
        self.call(function, [a, a, a])
    }

    fn binary(&mut self, function: Function, a: Register, b: Register) -> Register {
        self.call(function, [a, b, b])
    }
}
