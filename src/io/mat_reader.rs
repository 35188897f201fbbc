//! Reads MAT-files of level 5, which MATLAB writes with `-v6` or `-v7`, after MathWorks' "MAT-File
//! Format".

use std::io::Read;
use std::path::Path;

use super::mat_members::{self as members, MAX_NAME, SPARSE};
use super::{MAX_UNPACKED, Values, Variable, mat_hdf5};
use crate::error::{At, Result, bail, ensure, error};
use crate::memory::ensure_fits;

const HEADER: usize = 128;

/// The types of data elements.
mod stored {
    pub const INT8: u32 = 1;
    pub const UINT8: u32 = 2;
    pub const INT16: u32 = 3;
    pub const UINT16: u32 = 4;
    pub const INT32: u32 = 5;
    pub const UINT32: u32 = 6;
    pub const SINGLE: u32 = 7;
    pub const DOUBLE: u32 = 9;
    pub const INT64: u32 = 12;
    pub const UINT64: u32 = 13;
    pub const MATRIX: u32 = 14;
    pub const COMPRESSED: u32 = 15;
    pub const UTF8: u32 = 16;
    pub const UTF16: u32 = 17;
    pub const UTF32: u32 = 18;
}

/// The classes of arrays.
mod class {
    pub const CELL: u32 = 1;
    pub const STRUCT: u32 = 2;
    pub const OBJECT: u32 = 3;
    pub const CHAR: u32 = 4;
    pub const SPARSE: u32 = 5;
    pub const DOUBLE: u32 = 6;
    pub const UINT64: u32 = 15;
    pub const FUNCTION: u32 = 16;
    pub const OPAQUE: u32 = 17;
    /// A flag beside the class.
    pub const COMPLEX: u32 = 0x800;
}

/// A tagged data element. Its bytes may hold further elements, which `next` takes off them.
#[derive(Clone, Copy)]
struct Element<'a> {
    kind: u32,
    bytes: &'a [u8],
    big_endian: bool,
}

impl<'a> Element<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let taken = self.bytes.split_off(..count);
        taken.ok_or_else(|| error!(Data: "it is cut short"))
    }

    fn word(&mut self) -> Result<u32> {
        let bytes = self.take(4)?;
        let word = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
        Ok(if self.big_endian {
            word.swap_bytes()
        } else {
            word
        })
    }

    fn next(&mut self) -> Result<Element<'a>> {
        let tag = self.word()?;
        // Up to four bytes share eight with their tag, whose upper half then holds their number.
        let (length, room) = match tag >> 16 {
            0 => {
                let length = self.word()? as usize;
                let padding = if tag == stored::COMPRESSED { 1 } else { 8 };
                (length, length.next_multiple_of(padding))
            }
            short => (short.min(4) as usize, 4),
        };
        let bytes = self.take(length)?;
        self.take((room - length).min(self.bytes.len()))?;
        Ok(Element {
            kind: tag & 0xffff,
            bytes,
            ..*self
        })
    }

    fn each<const N: usize, T>(&self, from_little: impl Fn([u8; N]) -> T) -> Vec<T> {
        let value = |&(mut bytes): &[u8; N]| {
            if self.big_endian {
                bytes.reverse();
            }
            from_little(bytes)
        };
        self.bytes.as_chunks().0.iter().map(value).collect()
    }

    /// MATLAB stores numbers in the smallest type that holds them, whatever their class.
    fn values(&self) -> Result<Values> {
        use stored::*;
        if self.kind != DOUBLE {
            ensure_fits("a variable", 8.0 * self.bytes.len() as f64)?;
        }
        Ok(Values::Numbers(match self.kind {
            INT8 => self.each(|bytes| i8::from_le_bytes(bytes).into()),
            UINT8 => self.each(|bytes| u8::from_le_bytes(bytes).into()),
            INT16 => self.each(|bytes| i16::from_le_bytes(bytes).into()),
            UINT16 | UTF16 => self.each(|bytes| u16::from_le_bytes(bytes).into()),
            INT32 => self.each(|bytes| i32::from_le_bytes(bytes).into()),
            UINT32 | UTF32 => self.each(|bytes| u32::from_le_bytes(bytes).into()),
            SINGLE => self.each(|bytes| f32::from_le_bytes(bytes).into()),
            DOUBLE => self.each(f64::from_le_bytes),
            INT64 => {
                return Ok(Values::Integers(
                    self.each(|b| i64::from_le_bytes(b).into()),
                ));
            }
            UINT64 => {
                return Ok(Values::Integers(
                    self.each(|b| u64::from_le_bytes(b).into()),
                ));
            }
            other => bail!(Data: "it is damaged: {other} is no type of numbers"),
        }))
    }

    fn counts(&self) -> Result<Vec<usize>> {
        match self.values()? {
            Values::Numbers(counts) => Ok(counts.into_iter().map(|n| n as usize).collect()),
            _ => bail!(Data: "it is damaged"),
        }
    }

    /// Text as UTF-16, in which MATLAB counts its characters.
    fn code_units(&self) -> Result<Vec<u16>> {
        if self.kind == stored::UTF8 {
            return Ok(String::from_utf8_lossy(self.bytes).encode_utf16().collect());
        }
        let unit = |code: usize| u16::try_from(code).unwrap_or(0xfffd);
        Ok(self.counts()?.into_iter().map(unit).collect())
    }
}

fn name_in(bytes: &[u8]) -> String {
    let name = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(name).into_owned()
}

/// An array, with what its first elements say.
struct Matrix<'a> {
    flags: u32,
    shape: Vec<usize>,
    name: String,
    content: Element<'a>,
}

impl<'a> Matrix<'a> {
    fn of(mut content: Element<'a>) -> Result<Matrix<'a>> {
        ensure!(content.kind == stored::MATRIX, Data: "it is damaged: an array is expected");
        let mut flags = class::DOUBLE;
        let mut shape = vec![0, 0];
        let mut name = String::new();
        // An empty array in a cell or a struct has no elements at all.
        if !content.bytes.is_empty() {
            flags = content.next()?.word()?;
            if flags & 0xff != class::OPAQUE {
                shape = content.next()?.counts()?;
            }
            name = name_in(content.next()?.bytes);
        }
        ensure!(
            (2..=64).contains(&shape.len()) && name.len() <= MAX_NAME,
            Data: "it is damaged: an array has no proper shape or name"
        );
        Ok(Matrix {
            flags,
            shape,
            name,
            content,
        })
    }

    fn size(&self) -> usize {
        self.shape
            .iter()
            .fold(1, |size, side| side.saturating_mul(size))
    }

    /// Its variables under `name`: several for a struct or a cell array. One that cannot be read
    /// says why.
    fn variables(mut self, name: &str, depth: usize) -> Vec<Variable> {
        let found = self.read(name, depth);
        found.unwrap_or_else(|reason| vec![Variable::unreadable(name, reason.message())])
    }

    fn read(&mut self, name: &str, depth: usize) -> Result<Vec<Variable>> {
        members::ensure_shallow(name, depth)?;
        let mut shape = self.shape.clone();
        let values = match self.flags & 0xff {
            class::STRUCT => return self.fields(name, depth),
            class::CELL => return self.cells(name, depth),
            class::CHAR => {
                let rows = self.rows_of_text()?;
                shape = vec![rows.len(), 1];
                Values::Texts(rows)
            }
            _ if self.flags & class::COMPLEX != 0 => bail!(Data: "it is complex"),
            class::DOUBLE..=class::UINT64 if self.size() == 0 => Values::Numbers(Vec::new()),
            class::DOUBLE..=class::UINT64 => self.content.next()?.values()?,
            class::SPARSE => bail!(Data: "{SPARSE}"),
            class::FUNCTION => bail!(Data: "it is a function handle"),
            class::OBJECT => bail!(Data: "it is an object; save its data as plain arrays"),
            class::OPAQUE => {
                self.content.next()?;
                return Err(members::opaque(&name_in(self.content.next()?.bytes)));
            }
            other => bail!(Data: "it is damaged: {other} is no class of arrays"),
        };
        let is_text = matches!(values, Values::Texts(_));
        let variable = Variable {
            name: name.to_owned(),
            shape,
            column_major: true,
            values,
        };
        ensure!(
            is_text || variable.len() == self.size(),
            Data: "it is damaged: its values do not fill its shape"
        );
        Ok(vec![variable])
    }

    fn rows_of_text(&mut self) -> Result<Vec<String>> {
        if self.size() == 0 {
            return Ok(vec![String::new()]);
        }
        let units = self.content.next()?.code_units()?;
        members::rows_of_text(&units, self.shape[0])
    }

    fn member(&mut self, name: &str, depth: usize) -> Result<Vec<Variable>> {
        Ok(Matrix::of(self.content.next()?)?.variables(name, depth + 1))
    }

    fn cells(&mut self, name: &str, depth: usize) -> Result<Vec<Variable>> {
        let mut found = Vec::new();
        for i in 1..=self.size() {
            found.push(self.member(&format!("{name}{{{i}}}"), depth)?);
        }
        Ok(members::gathered(name, &self.shape, found))
    }

    fn fields(&mut self, name: &str, depth: usize) -> Result<Vec<Variable>> {
        let width = self.content.next()?.word()?.max(1) as usize;
        let fields: Vec<String> = self
            .content
            .next()?
            .bytes
            .chunks(width)
            .map(name_in)
            .collect();
        let size = if fields.is_empty() { 0 } else { self.size() };
        let mut found: Vec<Vec<_>> = fields.iter().map(|_| Vec::new()).collect();
        for i in 1..=size {
            for (field, found) in fields.iter().zip(&mut found) {
                found.push(self.member(&members::field_name(name, i, size, field), depth)?);
            }
        }
        let of_field =
            |(field, found): (&String, _)| members::of_field(name, field, &self.shape, found);
        Ok(fields.iter().zip(found).flat_map(of_field).collect())
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<Variable>> {
    let size = path.metadata().at("opening")?.len();
    ensure!(
        size <= MAX_UNPACKED,
        Limit: "its {size} bytes are over the limit of {MAX_UNPACKED}"
    );
    ensure_fits("the file", 2.0 * size as f64)?;
    let bytes = std::fs::read(path).at("reading")?;
    match bytes.get(HEADER - 4..HEADER) {
        Some(b"\0\x01IM") => parse(&bytes, false),
        Some(b"\x01\0MI") => parse(&bytes, true),
        Some(b"\0\x02IM" | b"\x02\0MI") => mat_hdf5::parse(bytes),
        _ => bail!(
            Data: "only MAT versions 5 to 7.3 are supported, and this is none of them; save it again \
             with `save -v7`"
        ),
    }
}

fn parse(bytes: &[u8], big_endian: bool) -> Result<Vec<Variable>> {
    let mut file = Element {
        kind: 0,
        bytes: &bytes[HEADER..],
        big_endian,
    };
    let mut variables = Vec::new();
    let mut room = MAX_UNPACKED;
    while !file.bytes.is_empty() {
        let mut element = file.next()?;
        let mut unpacked = Vec::new();
        if element.kind == stored::COMPRESSED {
            let mut stream = flate2::read::ZlibDecoder::new(element.bytes).take(room + 1);
            room = room
                .checked_sub(stream.read_to_end(&mut unpacked).at("unpacking")? as u64)
                .ok_or_else(
                    || error!(Limit: "it unpacks to over the limit of {MAX_UNPACKED} bytes"),
                )?;
            element.bytes = &unpacked;
            element = element.next()?;
        }
        let matrix = Matrix::of(element)?;
        // The one array with no name is MATLAB's own store of objects.
        if !matrix.name.is_empty() {
            let name = matrix.name.clone();
            variables.append(&mut matrix.variables(&name, 0));
        }
    }
    Ok(variables)
}
