//! A graph as the statements of a C function.
//!
//! A term that is read once, entry by entry, is written out where it is read. Any other gets an array.

use std::collections::HashMap;
use std::fmt;

use super::spelling::{Precision, repeats_arguments};
use crate::error::Result;
use crate::numerics::Matrix;
use crate::numerics::model::{Argument, Graph, Operation, Term};

/// Terms written within each other; C99 promises 63 levels of brackets.
const MAX_NESTING: usize = 12;
const LINE: usize = 96;

/// The file's constant arrays. Equal ones are declared once.
pub(super) struct Constants {
    precision: Precision,
    names: HashMap<String, String>,
    pub declarations: String,
    pub bytes: usize,
}

impl Constants {
    pub fn new(precision: Precision) -> Self {
        Constants {
            precision,
            names: HashMap::new(),
            declarations: String::new(),
            bytes: 0,
        }
    }

    pub fn reals(&mut self, values: &[f64]) -> Result<String> {
        let precision = self.precision;
        let literals = values.iter().map(|&value| precision.literal(value));
        let literals = literals.collect::<Result<Vec<_>>>()?;
        Ok(self.declare(precision.type_name(), precision.bytes(), &literals))
    }

    fn positions(&mut self, positions: &[usize]) -> String {
        let literals: Vec<String> = positions.iter().map(usize::to_string).collect();
        // Only features are picked out of order, and they number at most 10,000.
        self.declare("short", 2, &literals)
    }

    fn declare(&mut self, type_name: &str, size: usize, literals: &[String]) -> String {
        let mut list = String::new();
        let mut width = LINE;
        for literal in literals {
            if width + literal.len() > LINE {
                list += "\n   ";
                width = 3;
            }
            list += &format!(" {literal},");
            width += literal.len() + 2;
        }
        let name = format!("k{}", self.names.len());
        let count = literals.len();
        let known = self.names.entry(list).or_insert_with_key(|list| {
            self.declarations +=
                &format!("static const {type_name} {name}[{count}] = {{{list}\n}};\n");
            self.bytes += size * count;
            name
        });
        known.clone()
    }
}

/// What one call of a function takes.
#[derive(Default)]
pub(super) struct Cost {
    multiplications: usize,
    additions: usize,
    divisions: usize,
    comparisons: usize,
    library_calls: usize,
    stack_bytes: usize,
}

impl Cost {
    fn add(&mut self, graph: &Graph, term: Term) {
        let length = graph.lengths[term];
        match &graph.operations[term] {
            Operation::Product(matrix, _) => {
                self.multiplications += matrix.values().len();
                self.additions += matrix.values().len();
            }
            Operation::Distances { centers, .. } => {
                self.multiplications += 2 * centers.values().len();
                self.additions += 2 * centers.values().len();
            }
            Operation::Call(function, _) => match *function {
                "*" => self.multiplications += length,
                "+" | "-" | "neg" => self.additions += length,
                "/" => self.divisions += length,
                "<" | "<=" | ">" | ">=" | "==" | "!=" | "if" => self.comparisons += length,
                "&&" | "||" | "clip" | "min" | "max" | "sign" => self.comparisons += 2 * length,
                _ => self.library_calls += length,
            },
            _ => {}
        }
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "{} multiplications, {} additions, {} divisions, {} comparisons,\n \
             *   {} calls of math.h, and {} bytes of arrays on the stack",
            self.multiplications,
            self.additions,
            self.divisions,
            self.comparisons,
            self.library_calls,
            self.stack_bytes
        )
    }
}

pub(super) struct Body {
    pub text: String,
    pub cost: Cost,
}

impl Body {
    /// Statements that leave the graph's result in the array `target`, which the graph may also read.
    pub fn of(graph: &Graph, target: &str, constants: &mut Constants) -> Result<Body> {
        let mut writer = Writer {
            graph,
            constants,
            has_array: terms_with_arrays(graph),
            body: Body {
                text: String::new(),
                cost: Cost::default(),
            },
        };
        for term in 0..graph.operations.len() {
            writer.body.cost.add(graph, term);
            if writer.has_array[term] {
                writer.define(term)?;
            }
        }
        writer.copy(graph.operations.len() - 1, target, 0)?;
        Ok(writer.body)
    }
}

fn terms_with_arrays(graph: &Graph) -> Vec<bool> {
    let count = graph.operations.len();
    // How often each entry of a term would be computed, were it written out; 2 stands for more.
    let mut reads = vec![0; count];
    reads[count - 1] = 2;
    for term in (0..count).rev() {
        let operation = &graph.operations[term];
        for &operand in operation.operands() {
            reads[operand] += match operation {
                Operation::Call(function, _) if repeats_arguments(function) => 2,
                Operation::Call(..) if graph.lengths[operand] == graph.lengths[term] => 1,
                Operation::Join(_) => 1,
                _ => 2,
            };
        }
    }
    let mut has_array = vec![false; count];
    let mut nesting = vec![0; count];
    for (term, operation) in graph.operations.iter().enumerate() {
        let within = operation.operands().iter().map(|&operand| nesting[operand]);
        let depth = 1 + within.max().unwrap_or(0);
        has_array[term] = match operation {
            Operation::Argument(_) | Operation::Constant(_) | Operation::Pick(..) => false,
            Operation::Call(..) => reads[term] > 1 || depth > MAX_NESTING,
            _ => true,
        };
        nesting[term] = if has_array[term] { 0 } else { depth };
    }
    has_array
}

/// Which entry of a vector is meant: `offset` past a C expression, if there is one.
#[derive(Clone)]
struct Index {
    variable: Option<String>,
    offset: usize,
}

impl Index {
    fn fixed(offset: usize) -> Index {
        Index {
            variable: None,
            offset,
        }
    }

    fn running(variable: &str) -> Index {
        Index {
            variable: Some(variable.into()),
            offset: 0,
        }
    }

    fn plus(&self, offset: usize) -> Index {
        Index {
            variable: self.variable.clone(),
            offset: self.offset + offset,
        }
    }
}

impl fmt::Display for Index {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (&self.variable, self.offset) {
            (None, offset) => write!(out, "{offset}"),
            (Some(variable), 0) => write!(out, "{variable}"),
            (Some(variable), offset) => write!(out, "{offset} + {variable}"),
        }
    }
}

struct Writer<'a> {
    graph: &'a Graph,
    constants: &'a mut Constants,
    has_array: Vec<bool>,
    body: Body,
}

impl Writer<'_> {
    fn line(&mut self, line: String) {
        self.body.text += &format!("    {line}\n");
    }

    /// Declares a term's array and fills it.
    fn define(&mut self, term: Term) -> Result<()> {
        let precision = self.constants.precision;
        let length = self.graph.lengths[term];
        let array = format!("t{term}");
        self.line(format!("{} {array}[{length}];", precision.type_name()));
        self.body.cost.stack_bytes += length * precision.bytes();
        match &self.graph.operations[term] {
            Operation::Join(parts) => {
                let mut start = 0;
                for &part in parts {
                    self.copy(part, &array, start)?;
                    start += self.graph.lengths[part];
                }
            }
            Operation::Product(matrix, factor) => {
                let factor = self.entry(*factor, &Index::running("j"))?;
                self.sums(&array, matrix, |entry| format!("{entry} * {factor}"))?;
            }
            Operation::Distances {
                centers,
                weights,
                point,
            } => {
                let weights = self.constants.reals(weights)?;
                let point = self.entry(*point, &Index::running("j"))?;
                self.sums(&array, centers, |center| {
                    format!("{weights}[j] * ({point} - {center}) * ({point} - {center})")
                })?;
            }
            _ => self.assign(term, &array, 0, Self::written_out)?,
        }
        Ok(())
    }

    /// Sets each `array[i]` to a sum over `j`, whose terms read `matrix[i][j]`.
    fn sums(&mut self, array: &str, matrix: &Matrix, term: impl Fn(&str) -> String) -> Result<()> {
        let real = self.constants.precision.type_name();
        let columns = matrix.cols();
        let entry = format!(
            "{}[{columns} * i + j]",
            self.constants.reals(matrix.values())?
        );
        self.line(format!("for (int i = 0; i < {}; i++) {{", matrix.rows()));
        self.line(format!("    {real} sum = 0;"));
        self.line(format!(
            "    for (int j = 0; j < {columns}; j++) sum += {};",
            term(&entry)
        ));
        self.line(format!("    {array}[i] = sum;"));
        self.line("}".into());
        Ok(())
    }

    fn copy(&mut self, term: Term, array: &str, start: usize) -> Result<()> {
        self.assign(term, array, start, Self::entry)
    }

    fn assign(
        &mut self,
        term: Term,
        array: &str,
        start: usize,
        value: fn(&mut Self, Term, &Index) -> Result<String>,
    ) -> Result<()> {
        let (each, index) = match self.graph.lengths[term] {
            1 => (String::new(), Index::fixed(0)),
            length => (
                format!("for (int i = 0; i < {length}; i++) "),
                Index::running("i"),
            ),
        };
        let value = value(self, term, &index)?;
        self.line(format!("{each}{array}[{}] = {value};", index.plus(start)));
        Ok(())
    }

    /// One entry of a term, as a C expression.
    fn entry(&mut self, term: Term, index: &Index) -> Result<String> {
        let first = Index::fixed(0);
        let index = if self.graph.lengths[term] == 1 {
            &first
        } else {
            index
        };
        if self.has_array[term] {
            return Ok(format!("t{term}[{index}]"));
        }
        self.written_out(term, index)
    }

    fn written_out(&mut self, term: Term, index: &Index) -> Result<String> {
        let precision = self.constants.precision;
        Ok(match &self.graph.operations[term] {
            Operation::Argument(Argument::State) => format!("s->x[{index}]"),
            Operation::Argument(Argument::Inputs) => format!("u[{index}]"),
            Operation::Argument(Argument::Measured) => format!("s->measured[{index}]"),
            Operation::Argument(Argument::Present) => format!("s->present[{index}]"),
            Operation::Constant(values) => match values[..] {
                [only] if only.is_sign_negative() => format!("({})", precision.literal(only)?),
                [only] => precision.literal(only)?,
                _ => format!("{}[{index}]", self.constants.reals(values)?),
            },
            Operation::Pick(whole, positions) => {
                let is_slice = positions.windows(2).all(|pair| pair[1] == pair[0] + 1);
                let picked = if is_slice {
                    index.plus(positions[0])
                } else if self.graph.lengths[*whole] == 1 {
                    Index::fixed(0)
                } else {
                    Index::running(&format!("{}[{index}]", self.constants.positions(positions)))
                };
                self.entry(*whole, &picked)?
            }
            Operation::Call(function, arguments) => {
                let arguments = arguments
                    .iter()
                    .map(|&argument| self.entry(argument, index));
                precision.call(function, &arguments.collect::<Result<Vec<_>>>()?)
            }
            _ => unreachable!("joins and sums have arrays"),
        })
    }
}
