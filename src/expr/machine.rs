//! Expressions compiled to straight-line code that runs on a batch of lanes.
//!
//! No operation is fused or reordered, so a lane's bits depend on neither the CPU nor the batch.

use std::collections::HashMap;

use super::functions::small_power;
use super::{Expression, Function};
use crate::error::Result;
use crate::simd::vectorized;

/// Lanes in a full batch: six AVX2 vectors, and room for the default 21 candidates.
pub(crate) const LANES: usize = 24;
/// Lanes where there are many: enough to hide the wait for each operation's result.
pub(crate) const BROAD: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Register(usize);

#[derive(Debug, Clone, Copy)]
enum Code {
    Call(Function),
    /// `a - b * c`.
    SubtractProduct,
    /// `b * c - a`.
    ProductMinus,
}

#[derive(Debug, Clone, Copy)]
struct Operation {
    code: Code,
    arguments: [Register; 3],
    result: Register,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Program {
    /// The value of each register that holds a constant.
    constants: Vec<Option<f64>>,
    operations: Vec<Operation>,
    inputs: Vec<Register>,
    outputs: Vec<Register>,
}

/// Builds a program, folding constants and sharing repeated terms.
#[derive(Default)]
pub(crate) struct Builder {
    program: Program,
    numbers: HashMap<u64, Register>,
    known: HashMap<(Function, [Register; 3]), Register>,
}

impl Builder {
    fn register(&mut self, constant: Option<f64>) -> Register {
        self.program.constants.push(constant);
        Register(self.program.constants.len() - 1)
    }

    pub fn input(&mut self) -> Register {
        let register = self.register(None);
        self.program.inputs.push(register);
        register
    }

    pub fn number(&mut self, value: f64) -> Register {
        if let Some(&register) = self.numbers.get(&value.to_bits()) {
            return register;
        }
        let register = self.register(Some(value));
        self.numbers.insert(value.to_bits(), register);
        register
    }

    /// `base + factor * term`.
    pub fn add_scaled(&mut self, base: Register, factor: f64, term: Register) -> Register {
        let factor = self.number(factor);
        self.call(Function::AddProduct, [base, factor, term])
    }

    pub(super) fn call(&mut self, function: Function, arguments: [Register; 3]) -> Register {
        let [a, b, c] = arguments;
        match (
            function,
            arguments.map(|register| self.program.constants[register.0]),
        ) {
            (_, [Some(a), Some(b), Some(c)]) => return self.number(function.apply(a, b, c)),
            (Function::Multiply, [Some(1.0), ..]) => return b,
            (Function::If, [Some(condition), ..]) => return if condition != 0.0 { b } else { c },
            (Function::Power, [_, Some(exponent), _]) => {
                if let Some(n) = small_power(exponent) {
                    return (1..n).fold(a, |product, _| {
                        self.call(Function::Multiply, [product, a, a])
                    });
                }
            }
            _ => {}
        }
        if let Some(&register) = self.known.get(&(function, arguments)) {
            return register;
        }
        let result = self.register(None);
        self.program.operations.push(Operation {
            code: Code::Call(function),
            arguments,
            result,
        });
        self.known.insert((function, arguments), result);
        result
    }

    pub fn expression(
        &mut self,
        expression: &Expression,
        variables: &[(&str, Register)],
    ) -> Result<Register> {
        expression.fold(variables, self, Self::number, Self::call)
    }

    pub fn finish(mut self, outputs: &[Register]) -> Program {
        self.program.outputs = outputs.to_vec();
        self.program.merge_products();
        self.program
    }
}

impl Program {
    /// Makes one operation of a product and the only sum or difference that reads it. Both are still
    /// rounded, so the bits stay; what is saved is the product's trip through memory.
    fn merge_products(&mut self) {
        let mut reads = vec![0; self.constants.len()];
        let mut factors = vec![None; self.constants.len()];
        for output in &self.outputs {
            reads[output.0] += 1;
        }
        for Operation {
            code,
            arguments,
            result,
        } in &self.operations
        {
            let Code::Call(function) = code else { continue };
            for argument in &arguments[..function.arity()] {
                reads[argument.0] += 1;
            }
            if *function == Function::Multiply {
                factors[result.0] = Some([arguments[0], arguments[1]]);
            }
        }
        let mut is_merged = vec![false; self.constants.len()];
        let product = |register: Register| factors[register.0].filter(|_| reads[register.0] == 1);
        for operation in &mut self.operations {
            let [a, b, _] = operation.arguments;
            let add_product = Code::Call(Function::AddProduct);
            let (code, other, merged, [x, y]) = match (operation.code, product(a), product(b)) {
                (Code::Call(Function::Add), _, Some(pair)) => (add_product, a, b, pair),
                (Code::Call(Function::Add), Some(pair), _) => (add_product, b, a, pair),
                (Code::Call(Function::Subtract), _, Some(pair)) => {
                    (Code::SubtractProduct, a, b, pair)
                }
                (Code::Call(Function::Subtract), Some(pair), _) => (Code::ProductMinus, b, a, pair),
                _ => continue,
            };
            operation.code = code;
            operation.arguments = [other, x, y];
            is_merged[merged.0] = true;
        }
        self.operations
            .retain(|operation| !is_merged[operation.result.0]);
    }

    /// A program with one input per name and one output per expression.
    pub fn compile<S: AsRef<str>>(expressions: &[Expression], names: &[S]) -> Result<Program> {
        let mut builder = Builder::default();
        let variables: Vec<_> = names
            .iter()
            .map(|name| (name.as_ref(), builder.input()))
            .collect();
        let outputs = expressions
            .iter()
            .map(|e| builder.expression(e, &variables))
            .collect::<Result<Vec<_>>>()?;
        Ok(builder.finish(&outputs))
    }
}

/// A program with its registers.
pub(crate) struct Machine<'a> {
    program: &'a Program,
    registers: Vec<f64>,
    /// Where the registers start on a cache line.
    first: usize,
    pub width: usize,
}

impl<'a> Machine<'a> {
    /// A machine 1, `LANES` or `BROAD` lanes wide: the least that holds `lanes`, if any does.
    pub fn new(program: &'a Program, lanes: usize) -> Self {
        let width = [1, LANES]
            .into_iter()
            .find(|&width| lanes <= width)
            .unwrap_or(BROAD);
        let mut registers = vec![0.0; program.constants.len() * width + 8];
        let first = registers.as_ptr().align_offset(64).min(8);
        for (register, constant) in registers[first..].chunks_mut(width).zip(&program.constants) {
            register.fill(constant.unwrap_or(0.0));
        }
        Machine {
            program,
            registers,
            first,
            width,
        }
    }

    #[inline]
    pub fn input(&mut self, index: usize) -> &mut [f64] {
        &mut self.registers[self.first + self.program.inputs[index].0 * self.width..][..self.width]
    }

    #[inline]
    pub fn output(&self, index: usize) -> &[f64] {
        &self.registers[self.first + self.program.outputs[index].0 * self.width..][..self.width]
    }

    pub fn run(&mut self) {
        let operations = &self.program.operations;
        let registers = &mut self.registers[self.first..];
        match self.width {
            1 => execute::<1>(operations, registers),
            LANES => vectorized(
                #[inline(always)]
                || execute::<LANES>(operations, registers),
            ),
            _ => vectorized(
                #[inline(always)]
                || execute::<BROAD>(operations, registers),
            ),
        }
    }
}

#[inline(always)]
fn execute<const WIDTH: usize>(operations: &[Operation], registers: &mut [f64]) {
    let registers = registers.as_chunks_mut::<WIDTH>().0;
    for operation in operations {
        // A result's register always comes after its arguments'.
        let (earlier, later) = registers.split_at_mut(operation.result.0);
        let [a, b, c] = operation.arguments;
        let arguments = [&earlier[a.0], &earlier[b.0], &earlier[c.0]];
        let out = &mut later[0];
        macro_rules! inlined {
            ($($fast:ident),*) => {
                match operation.code {
                    $(Code::Call(Function::$fast) => {
                        each(arguments, out, |a, b, c| Function::$fast.apply(a, b, c))
                    })*
                    Code::SubtractProduct => each(arguments, out, |a, b, c| a - b * c),
                    Code::ProductMinus => each(arguments, out, |a, b, c| b * c - a),
                    Code::Call(function) => {
                        apply_slowly(function, arguments[0], arguments[1], arguments[2], out)
                    }
                }
            };
        }
        inlined!(Add, AddProduct, Subtract, Multiply, Divide, Negate);
    }
}

#[inline(always)]
fn each<const WIDTH: usize>(
    [a, b, c]: [&[f64; WIDTH]; 3],
    out: &mut [f64; WIDTH],
    apply: impl Fn(f64, f64, f64) -> f64,
) {
    // A local array cannot overlap the arguments, which lets the loop vectorize.
    let mut values = [0.0; WIDTH];
    for lane in 0..WIDTH {
        values[lane] = apply(a[lane], b[lane], c[lane]);
    }
    *out = values;
}

#[inline(never)]
fn apply_slowly(function: Function, a: &[f64], b: &[f64], c: &[f64], out: &mut [f64]) {
    for (lane, out) in out.iter_mut().enumerate() {
        *out = function.apply(a[lane], b[lane], c[lane]);
    }
}
