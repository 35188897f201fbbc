//! The numbers and texts in a pickled NumPy array. Nothing in it is imported or run: an object is a
//! blank.

use std::collections::HashMap;

/// A text that stands many times is stored once, so its length bounds how far a small file can
/// grow.
const MAX_TEXT: usize = 1000;

#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    None,
    Integer(i64),
    Number(f64),
    Text(&'a [u8]),
    Object,
}

impl Scalar<'_> {
    pub fn integer(&self) -> Option<i64> {
        match *self {
            Scalar::Integer(value) => Some(value),
            _ => None,
        }
    }

    pub fn number(&self) -> Option<f64> {
        match *self {
            Scalar::None => Some(f64::NAN),
            Scalar::Number(value) => Some(value),
            _ => self.integer().map(|value| value as f64),
        }
    }

    pub fn text(&self) -> Option<String> {
        match *self {
            Scalar::Text(text) if text.len() <= MAX_TEXT => {
                Some(String::from_utf8_lossy(text).into_owned())
            }
            _ => self.number().map(|value| value.to_string()),
        }
    }
}

/// What stands on the stack of Python's pickle machine.
enum Entry<'a> {
    Scalar(Scalar<'a>),
    Tuple(Vec<Scalar<'a>>),
    /// With the members of its tuples in line.
    List(Vec<Scalar<'a>>),
}

impl<'a> Entry<'a> {
    fn scalar(&self) -> Scalar<'a> {
        match self {
            Entry::Scalar(scalar) => *scalar,
            _ => Scalar::Object,
        }
    }
}

struct Machine<'a> {
    code: &'a [u8],
    stack: Vec<Entry<'a>>,
    marks: Vec<usize>,
    memo: HashMap<usize, Scalar<'a>>,
    /// The list that was last put in a tuple. An array's items end its state.
    items: Vec<Scalar<'a>>,
}

impl<'a> Machine<'a> {
    fn unsigned(&mut self, size: usize) -> Option<usize> {
        let bytes = self.code.split_off(..size)?.iter().rev();
        Some(bytes.fold(0, |value, &byte| value << 8 | usize::from(byte)))
    }

    /// Bytes that follow their number, which takes `size` bytes.
    fn counted(&mut self, size: usize) -> Option<&'a [u8]> {
        let length = self.unsigned(size)?;
        self.code.split_off(..length)
    }

    fn pop(&mut self, count: usize) -> Option<Vec<Entry<'a>>> {
        let start = self.stack.len().checked_sub(count)?;
        Some(self.stack.split_off(start))
    }

    fn since_mark(&mut self) -> Option<usize> {
        self.stack.len().checked_sub(self.marks.pop()?)
    }

    fn tuple(&mut self, count: usize) -> Option<()> {
        let mut members = Vec::new();
        for entry in self.pop(count)? {
            members.push(entry.scalar());
            if let Entry::List(items) = entry {
                self.items = items;
            }
        }
        self.stack.push(Entry::Tuple(members));
        Some(())
    }

    fn append(&mut self, count: usize) -> Option<()> {
        let entries = self.pop(count)?;
        if let Entry::List(items) = self.stack.last_mut()? {
            for entry in entries {
                match entry {
                    Entry::Tuple(members) => items.extend(members),
                    other => items.push(other.scalar()),
                }
            }
        }
        Some(())
    }

    fn remember(&mut self, key: usize) -> Option<()> {
        self.memo.insert(key, self.stack.last()?.scalar());
        Some(())
    }

    fn long(&mut self) -> Option<Scalar<'a>> {
        let bytes = self.counted(1)?;
        let sign = bytes.last().map_or(0, |&byte| i64::from(byte as i8) >> 7);
        let value = bytes
            .iter()
            .rev()
            .fold(sign, |v, &byte| v << 8 | i64::from(byte));
        Some(if bytes.len() <= 8 {
            Scalar::Integer(value)
        } else {
            Scalar::Object
        })
    }

    /// What an instruction of protocols 3 to 5 pushes. The names are those of Python's
    /// `pickletools`.
    fn value(&mut self, instruction: u8) -> Option<Scalar<'a>> {
        Some(match instruction {
            b'N' => Scalar::None,
            // NEWTRUE, NEWFALSE
            0x88 | 0x89 => Scalar::Integer((instruction == 0x88).into()),
            // BININT1, BININT2, BININT, LONG1, BINFLOAT
            b'K' => Scalar::Integer(self.unsigned(1)? as i64),
            b'M' => Scalar::Integer(self.unsigned(2)? as i64),
            b'J' => Scalar::Integer((self.unsigned(4)? as i32).into()),
            0x8a => self.long()?,
            b'G' => Scalar::Number(f64::from_be_bytes(
                *self.code.split_off(..8)?.first_chunk()?,
            )),
            // SHORT_BINUNICODE, SHORT_BINBYTES, BINUNICODE, BINBYTES
            0x8c | b'C' => Scalar::Text(self.counted(1)?),
            b'X' | b'B' => Scalar::Text(self.counted(4)?),
            // BINGET, LONG_BINGET
            b'h' => self
                .unsigned(1)
                .and_then(|key| self.memo.get(&key).copied())?,
            b'j' => self
                .unsigned(4)
                .and_then(|key| self.memo.get(&key).copied())?,
            // STACK_GLOBAL, REDUCE, NEWOBJ, BUILD
            0x93 | b'R' | 0x81 | b'b' => self.pop(2).map(|_| Scalar::Object)?,
            // GLOBAL, with a line for the module and one for the name
            b'c' => {
                let end = memchr::memchr_iter(b'\n', self.code).nth(1)?;
                self.code.split_off(..=end).map(|_| Scalar::Object)?
            }
            // EMPTY_DICT
            b'}' => Scalar::Object,
            _ => return None,
        })
    }

    fn step(&mut self, instruction: u8) -> Option<()> {
        match instruction {
            // PROTO, FRAME, MARK
            0x80 => _ = self.unsigned(1)?,
            0x95 => _ = self.unsigned(8)?,
            b'(' => self.marks.push(self.stack.len()),
            // EMPTY_TUPLE, TUPLE1 to TUPLE3, TUPLE
            b')' => self.tuple(0)?,
            0x85..=0x87 => self.tuple(usize::from(instruction - 0x84))?,
            b't' => self.since_mark().and_then(|count| self.tuple(count))?,
            // EMPTY_LIST, APPEND, APPENDS
            b']' => self.stack.push(Entry::List(Vec::new())),
            b'a' => self.append(1)?,
            b'e' => self.since_mark().and_then(|count| self.append(count))?,
            // SETITEM, SETITEMS
            b's' => _ = self.pop(2)?,
            b'u' => _ = self.since_mark().and_then(|count| self.pop(count))?,
            // MEMOIZE, BINPUT, LONG_BINPUT
            0x94 => self.remember(self.memo.len())?,
            b'q' => self.unsigned(1).and_then(|key| self.remember(key))?,
            b'r' => self.unsigned(4).and_then(|key| self.remember(key))?,
            _ => {
                let scalar = self.value(instruction)?;
                self.stack.push(Entry::Scalar(scalar));
            }
        }
        Some(())
    }
}

/// The array's items in order, with the fields of each in line; `None` if it is no such pickle.
pub(super) fn items(code: &[u8]) -> Option<Vec<Scalar<'_>>> {
    const STOP: u8 = b'.';
    let mut machine = Machine {
        code,
        stack: Vec::new(),
        marks: Vec::new(),
        memo: HashMap::new(),
        items: Vec::new(),
    };
    loop {
        match *machine.code.split_off_first()? {
            STOP => return Some(machine.items),
            instruction => machine.step(instruction)?,
        }
    }
}
