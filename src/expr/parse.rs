//! Text to postfix steps, by precedence climbing.

use super::{Expression, Function, Step};
use crate::error::{At, Result, bail, ensure, error, unknown};

const MAX_LENGTH: usize = 20_000;
const MAX_DEPTH: usize = 100;
const UNARY: u8 = 6;

/// Longer symbols come first, so that `<=` is not read as `<`.
const OPERATORS: [(&str, u8); 14] = [
    ("||", 1),
    ("&&", 2),
    ("<=", 3),
    (">=", 3),
    ("==", 3),
    ("!=", 3),
    ("<", 3),
    (">", 3),
    ("+", 4),
    ("-", 4),
    ("**", 7),
    ("*", 5),
    ("/", 5),
    ("^", 7),
];

pub(super) fn parse(source: &str) -> Result<Expression> {
    ensure!(
        source.len() <= MAX_LENGTH,
        "an expression may have {MAX_LENGTH} characters, not {}",
        source.len()
    );
    let mut parser = Parser {
        rest: source,
        text: String::new(),
        postfix: Vec::new(),
    };
    let parsed = parser.binary(0, 0).and_then(|()| match parser.rest.trim() {
        "" => Ok(()),
        _ => Err(parser.expected("an operator")),
    });
    parsed.at(format_args!(
        "in `{}`",
        source.chars().take(80).collect::<String>()
    ))?;
    Ok(Expression {
        text: parser.text,
        postfix: parser.postfix,
    })
}

struct Parser<'a> {
    rest: &'a str,
    text: String,
    postfix: Vec<Step>,
}

impl<'a> Parser<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        let found = self.rest.starts_with(symbol);
        if found {
            self.take(symbol.len());
            self.text.push_str(symbol);
        }
        found
    }

    fn expected(&self, what: &str) -> crate::Error {
        match self
            .rest
            .trim()
            .chars()
            .take(12)
            .collect::<String>()
            .as_str()
        {
            "" => error!("expected {what} at the end"),
            found => error!("expected {what} at `{found}`"),
        }
    }

    fn close(&mut self) -> Result<()> {
        if self.eat(")") {
            Ok(())
        } else {
            Err(self.expected("`)`"))
        }
    }

    fn binary(&mut self, least: u8, depth: usize) -> Result<()> {
        ensure!(depth < MAX_DEPTH, "nested more than {MAX_DEPTH} deep");
        self.operand(depth)?;
        loop {
            self.rest = self.rest.trim_start();
            let next = OPERATORS
                .iter()
                .find(|(symbol, _)| self.rest.starts_with(symbol));
            let Some(&(symbol, strength)) = next.filter(|(_, strength)| *strength >= least) else {
                return Ok(());
            };
            self.take(symbol.len());
            let symbol = if symbol == "**" { "^" } else { symbol };
            self.text.push_str(symbol);
            self.binary(
                if symbol == "^" {
                    strength
                } else {
                    strength + 1
                },
                depth + 1,
            )?;
            self.postfix.extend(Function::named(symbol).map(Step::Call));
        }
    }

    fn operand(&mut self, depth: usize) -> Result<()> {
        if self.eat("-") {
            self.binary(UNARY, depth + 1)?;
            self.postfix.push(Step::Call(Function::Negate));
            Ok(())
        } else if self.eat("+") {
            self.binary(UNARY, depth + 1)
        } else if self.eat("(") {
            self.binary(0, depth + 1)?;
            self.close()
        } else if self.eat("`") {
            let Some(length) = self.rest.find('`') else {
                bail!("a quoted name has no closing backtick")
            };
            let name = self.take(length);
            self.text.push_str(name);
            self.eat("`");
            self.postfix.push(Step::Name(name.to_owned()));
            Ok(())
        } else if self
            .rest
            .starts_with(|c: char| c.is_ascii_digit() || c == '.')
        {
            self.number()
        } else if self
            .rest
            .starts_with(|c: char| c.is_alphabetic() || c == '_')
        {
            self.name_or_call(depth)
        } else {
            Err(self.expected("a number or a name"))
        }
    }

    fn number(&mut self) -> Result<()> {
        let parsed = fast_float2::parse_partial::<f64, _>(self.rest)
            .ok()
            .filter(|(value, _)| value.is_finite());
        let Some((value, length)) = parsed else {
            return Err(self.expected("a finite number"));
        };
        self.take(length);
        self.text
            .push_str(format!("{value:?}").trim_end_matches(".0"));
        self.postfix.push(Step::Number(value));
        Ok(())
    }

    /// The rest of a call that begins at `start` of the text.
    fn zscore(&mut self, start: usize, depth: usize) -> Result<()> {
        self.binary(0, depth + 1)?;
        // Any other argument ends in a number or a call.
        let Some(Step::Name(name)) = self.postfix.pop() else {
            bail!("`zscore` takes one name, such as `zscore(T1)`")
        };
        self.close()?;
        let span = start..self.text.len();
        self.postfix.push(Step::ZScore { name, span });
        Ok(())
    }

    fn name_or_call(&mut self, depth: usize) -> Result<()> {
        let mut length = self
            .rest
            .find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap_or(self.rest.len());
        // A delayed value is named like `T1[-3]`.
        if self.rest[length..].starts_with('[') {
            length += self.rest[length..].find(']').map_or(0, |end| end + 1);
        }
        let name = self.take(length);
        let start = self.text.len();
        self.text.push_str(name);
        if !self.eat("(") {
            self.postfix.push(Step::Name(name.to_owned()));
            return Ok(());
        }
        if name == "zscore" {
            return self.zscore(start, depth);
        }
        let words = Function::ALL
            .iter()
            .map(|f| f.0)
            .filter(|f| f.starts_with(char::is_alphabetic))
            .chain(["zscore"]);
        let function = Function::named(name).ok_or_else(|| unknown("function", name, words))?;
        let mut arguments = 0;
        while arguments == 0 || self.eat(",") {
            self.binary(0, depth + 1)?;
            arguments += 1;
        }
        ensure!(
            arguments == function.arity(),
            "`{name}` takes {} argument(s), not {arguments}",
            function.arity()
        );
        self.postfix.push(Step::Call(function));
        self.close()
    }
}
