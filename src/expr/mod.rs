//! The expression language of numbers, equations, observables, feedback laws and references.

mod derivative;
mod functions;
mod machine;
mod parse;

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, bail, unknown};
pub(crate) use functions::Function;
pub(crate) use machine::{BROAD, Builder, LANES, Machine, Program, Register};

/// A parsed formula such as `1 - x^2`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Formula", into = "String")]
pub struct Expression {
    /// The source without spaces and with numbers in one spelling.
    text: String,
    postfix: Vec<Step>,
}

/// A number or a formula.
// Manifests recognize this name, and put brackets around the sweep values they substitute.
#[derive(Deserialize, JsonSchema)]
struct Formula(String);

#[derive(Debug, Clone, PartialEq)]
enum Step {
    Number(f64),
    Name(String),
    Call(Function),
    /// `zscore(name)`, which stands at `span` of the text.
    ZScore {
        name: String,
        span: Range<usize>,
    },
}

impl Expression {
    /// Parses `source`, or says where it stops making sense.
    pub fn parse(source: &str) -> Result<Self> {
        parse::parse(source)
    }

    /// The formula in its canonical spelling.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The variables it reads, with repeats.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.postfix.iter().filter_map(|step| match step {
            Step::Name(name) | Step::ZScore { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }

    /// Whether it calls `zscore`, which only a dictionary can evaluate.
    pub(crate) fn has_zscore(&self) -> bool {
        let is_zscore = |step: &Step| matches!(step, Step::ZScore { .. });
        self.postfix.iter().any(is_zscore)
    }

    /// The variable that it is, or is the z-score of.
    pub(crate) fn as_variable(&self) -> Option<&str> {
        self.names().next().filter(|_| self.postfix.len() == 1)
    }

    /// Writes each `zscore` out, with the mean and standard deviation that `moments` gives.
    pub(crate) fn with_zscores(&self, moments: impl Fn(&str) -> Result<[f64; 2]>) -> Result<Self> {
        let mut text = self.text.clone();
        for step in self.postfix.iter().rev() {
            if let Step::ZScore { name, span } = step {
                let [mean, deviation] = moments(name)?;
                let argument = &self.text[span.start + "zscore(".len()..span.end - 1];
                let written = format!("(({argument}-({mean:?}))/{deviation:?})");
                text.replace_range(span.clone(), &written);
            }
        }
        Expression::parse(&text)
    }

    /// Whether the result is a truth value, 0 or 1.
    pub fn is_condition(&self) -> bool {
        matches!(self.postfix.last(), Some(Step::Call(function)) if function.is_condition())
    }

    /// The value, given each variable's.
    pub fn evaluate(&self, variables: &[(&str, f64)]) -> Result<f64> {
        self.fold(
            variables,
            &mut (),
            |_, number| number,
            |_, function, [a, b, c]| function.apply(a, b, c),
        )
    }

    /// Runs the postfix steps over any kind of value: numbers, or a program's registers.
    pub(crate) fn fold<T: Copy, C>(
        &self,
        variables: &[(&str, T)],
        context: &mut C,
        number: impl Fn(&mut C, f64) -> T,
        call: impl Fn(&mut C, Function, [T; 3]) -> T,
    ) -> Result<T> {
        let mut stack: Vec<T> = Vec::with_capacity(8);
        for step in &self.postfix {
            let value = match step {
                Step::Number(value) => number(context, *value),
                Step::Name(name) => match variables.iter().find(|(known, _)| known == name) {
                    Some((_, value)) => *value,
                    None if name == "pi" => number(context, std::f64::consts::PI),
                    None => {
                        let cause =
                            unknown("name", name, variables.iter().map(|v| v.0).chain(["pi"]));
                        return Err(Error::new(
                            cause.kind(),
                            format!("in `{}`: {cause}", self.text),
                        ));
                    }
                },
                Step::ZScore { .. } => {
                    bail!(
                        "in `{}`: only a dictionary's terms may use `zscore`",
                        self.text
                    )
                }
                Step::Call(function) => {
                    let first = stack.len() - function.arity();
                    let arguments =
                        std::array::from_fn(|i| stack[(first + i).min(stack.len() - 1)]);
                    stack.truncate(first);
                    call(context, *function, arguments)
                }
            };
            stack.push(value);
        }
        Ok(stack[0])
    }
}

impl TryFrom<Formula> for Expression {
    type Error = Error;
    fn try_from(formula: Formula) -> Result<Self> {
        Expression::parse(&formula.0)
    }
}

impl From<Expression> for String {
    fn from(expression: Expression) -> String {
        expression.text
    }
}

impl JsonSchema for Expression {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        Formula::schema_name()
    }
    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        Formula::json_schema(generator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(source: &str) -> f64 {
        Expression::parse(source)
            .unwrap()
            .evaluate(&[("x", 3.0), ("T1[-2]", 5.0), ("flow rate", 7.0)])
            .unwrap()
    }

    #[test]
    fn precedence_is_the_mathematician_s() {
        for (source, expected) in [
            ("-x^2", -9.0),
            ("2^3^2", 512.0),
            ("2^-1", 0.5),
            ("2**3", 8.0),
            ("1/2", 0.5),
            ("1 - 2 - 3", -4.0),
            ("1e-3", 0.001),
            ("if(x > 2 && x <= 3, 10, 20)", 10.0),
            ("T1[-2] * `flow rate`", 35.0),
            ("clip(x, 0, 1) + max(1, 2)", 3.0),
        ] {
            assert_eq!(value(source), expected, "{source}");
        }
    }

    #[test]
    fn spelling_does_not_change_the_text() {
        assert_eq!(
            Expression::parse("1e-3 * x").unwrap(),
            Expression::parse("0.001*x").unwrap()
        );
    }

    #[test]
    fn nonsense_is_refused() {
        let deep = format!("{}1{}", "(".repeat(500), ")".repeat(500));
        for source in [
            "",
            "1 +",
            "2 x",
            "sin(1, 2)",
            "sine(1)",
            "(1",
            "1 $ 2",
            "1e999",
            "`x",
            &deep,
        ] {
            assert!(Expression::parse(source).is_err(), "{source}");
        }
    }

    #[test]
    fn programs_agree_with_direct_evaluation() {
        let expression =
            Expression::parse("if(x < 0, -x^3, sin(x) / 2) + x^0.5 * 0 + 2 * pi - (x - 1) * x + (x * 3 - 1) / (x * 7 + 1)")
                .unwrap();
        let mut builder = Builder::default();
        let x = builder.input();
        let y = builder.expression(&expression, &[("x", x)]).unwrap();
        let program = builder.finish(&[y]);
        for lanes in [1, LANES, BROAD] {
            let mut machine = Machine::new(&program, lanes);
            machine
                .input(0)
                .iter_mut()
                .enumerate()
                .for_each(|(i, x)| *x = 0.3 + i as f64);
            machine.run();
            for (i, y) in machine.output(0).iter().enumerate() {
                assert_eq!(*y, expression.evaluate(&[("x", 0.3 + i as f64)]).unwrap());
            }
        }
    }
}
