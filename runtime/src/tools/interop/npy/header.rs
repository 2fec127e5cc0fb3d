//! Reads and writes the header of a `.npy` file. It has a magic string, a version, a length, and a Python dictionary
//! such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
//!
//! The dictionary has only those three keys, so reading it needs no parser of Python. For a structured type, `descr` is
//! a list of fields such as `[('mass', '<f4'), ('position', '<f4', (3,))]`.

use std::fmt;
use std::io::{self, Read};

use quadrille_ir::Scalar;

use super::Problem;

const MAGIC: &[u8] = b"\x93NUMPY";
/// The length of the longest header that is accepted, which is enough for a struct of thousands of fields.
const MAX_LEN: usize = 1 << 20;
/// The deepest nest of structs that is accepted.
const MAX_DEPTH: usize = 64;
/// The data start at a multiple of this.
const ALIGN: usize = 64;

/// Each type with its code in a header, and its name in NumPy.
const TYPES: [(Scalar, &str, &str); 12] = [
    (Scalar::Bool, "b1", "bool"),
    (Scalar::I8, "i1", "int8"),
    (Scalar::I16, "i2", "int16"),
    (Scalar::I32, "i4", "int32"),
    (Scalar::I64, "i8", "int64"),
    (Scalar::U8, "u1", "uint8"),
    (Scalar::U16, "u2", "uint16"),
    (Scalar::U32, "u4", "uint32"),
    (Scalar::U64, "u8", "uint64"),
    (Scalar::F16, "f2", "float16"),
    (Scalar::F32, "f4", "float32"),
    (Scalar::F64, "f8", "float64"),
];

/// How other files that hold arrays begin, and what to say of each.
const OTHER_FORMATS: [(&[u8], &str); 6] = [
    (
        b"PK",
        "it is a zip archive, such as a .npz file of `numpy.savez`\n\
         help: load it into a struct with `load_npz`, or unzip it to get a .npy file for each array",
    ),
    (b"\x1f\x8b", "it is compressed by gzip\nhelp: decompress it with `gunzip`"),
    (b"\x89HDF", "it is an HDF5 file\nhelp: read it in Python, and save each array with `numpy.save`"),
    (b"MATLAB", "it is a MATLAB file\nhelp: read it in Python, and save each array with `numpy.save`"),
    (b"\x80", "it looks like a Python pickle\nhelp: save the array with `numpy.save` instead"),
    (b"versio", "it looks like the text that stands for a file in Git LFS\nhelp: get the file with `git lfs pull`"),
];

/// The three entries of a header's dictionary.
pub(super) struct Header {
    pub descr: Dtype,
    pub fortran_order: bool,
    pub shape: Vec<usize>,
}

/// The type of the items of a file.
pub(super) enum Dtype {
    /// A type as the file spells it, such as `<f4`.
    Plain(String),
    /// A structured type, with the name, the type and the shape of each field. Padding is a field with no name.
    Structured(Vec<(String, Dtype, Vec<usize>)>),
}

impl Dtype {
    /// Returns the little-endian type of a scalar.
    pub fn of(scalar: Scalar) -> Self {
        let order = if scalar.bytes() == 1 { '|' } else { '<' };
        Self::Plain(format!("{order}{}", TYPES.iter().find(|ty| ty.0 == scalar).map_or("", |ty| ty.1)))
    }
}

/// Writes the type as a header has it.
impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = |(name, dtype, shape): &(String, Dtype, Vec<usize>)| match shape[..] {
            [] => format!("('{name}', {dtype})"),
            _ => format!("('{name}', {dtype}, {})", tuple(shape)),
        };
        match self {
            Self::Plain(code) => write!(f, "'{code}'"),
            Self::Structured(fields) => write!(f, "[{}]", Vec::from_iter(fields.iter().map(field)).join(", ")),
        }
    }
}

/// Returns the scalar that a code such as `<f4` stands for, if kernels have such a type.
pub(super) fn scalar_of(code: &str) -> Option<Scalar> {
    let code = code.strip_prefix(['<', '>', '|', '=']).unwrap_or(code);
    TYPES.iter().find(|ty| ty.1 == code || ty.2 == code).map(|ty| ty.0)
}

/// Returns a shape as Python writes it.
fn tuple(shape: &[usize]) -> String {
    let extents: Vec<String> = shape.iter().map(|extent| extent.to_string()).collect();
    format!("({}{})", extents.join(", "), if extents.len() == 1 { "," } else { "" })
}

/// Returns NumPy's name for a type.
pub(super) fn numpy_name(scalar: Scalar) -> &'static str {
    TYPES.iter().find(|ty| ty.0 == scalar).map_or("", |ty| ty.2)
}

/// Returns all that comes before the data in the file of an array in C order.
pub(super) fn encode(descr: &Dtype, shape: &[usize]) -> Vec<u8> {
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {}, }}", tuple(shape));
    // Version 3 has room for a longer header, and allows UTF-8.
    let (version, len_bytes) = if text.is_ascii() && text.len() + ALIGN < 1 << 16 { (1, 2) } else { (3, 4) };
    let before = MAGIC.len() + 2 + len_bytes;
    let len = (before + text.len() + 1).next_multiple_of(ALIGN) - before;
    let padding = " ".repeat(len - text.len() - 1);
    [MAGIC, &[version, 0], &len.to_le_bytes()[..len_bytes], text.as_bytes(), padding.as_bytes(), b"\n"].concat()
}

fn read_part(file: &mut impl Read, part: &mut [u8]) -> Result<(), Problem> {
    file.read_exact(part).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => "it is truncated, inside its header".into(),
        _ => error.into(),
    })
}

/// Reads the magic string. If it is wrong, the error says which other format the file seems to have.
fn read_magic(file: &mut impl Read) -> Result<(), Problem> {
    let mut start = Vec::new();
    file.take(MAGIC.len() as u64).read_to_end(&mut start)?;
    match OTHER_FORMATS.iter().find(|format| start.starts_with(format.0)) {
        _ if start == MAGIC => Ok(()),
        Some(format) => Err(format.1.into()),
        None if start.is_empty() => Err("it is empty, so it does not begin as a .npy file does".into()),
        None => Err("it does not begin as a .npy file does\n\
                     help: `numpy.save` writes such files, and `tofile` and `savetxt` do not"
            .into()),
    }
}

impl Header {
    /// Reads a header, and leaves `file` at the start of the data.
    pub fn read(file: &mut impl Read) -> Result<Self, Problem> {
        read_magic(file)?;
        let mut version = [0; 2];
        read_part(file, &mut version)?;
        let mut len = [0; 4];
        match version[0] {
            1 => read_part(file, &mut len[..2])?,
            2 | 3 => read_part(file, &mut len)?,
            major => return Err(format!("its format has version {major}, and only 1 to 3 are known").into()),
        }
        let len = u32::from_le_bytes(len) as usize;
        if len > MAX_LEN {
            return Err(format!("its header is damaged: it claims to have {len} bytes").into());
        }
        let mut text = vec![0; len];
        read_part(file, &mut text)?;
        let text: String = match version[0] {
            3 => String::from_utf8_lossy(&text).into(),
            _ => text.into_iter().map(char::from).collect(),
        };
        Self::parse(&mut Text(&text))
    }

    fn parse(text: &mut Text) -> Result<Self, Problem> {
        let mut descr = None;
        let mut fortran_order = None;
        let mut shape = None;
        text.expect("{")?;
        text.items("}", |text| {
            let key = text.string()?;
            text.expect(":")?;
            match key {
                "descr" => descr = Some(text.dtype(0)?),
                "fortran_order" => fortran_order = Some(text.truth()?),
                "shape" => shape = Some(text.extents()?),
                _ => return Err(format!("its header is damaged: it has the unknown key {key:?}").into()),
            }
            Ok(())
        })?;
        match (descr, fortran_order, shape) {
            (Some(descr), Some(fortran_order), Some(shape)) => Ok(Self { descr, fortran_order, shape }),
            _ => Err("its header is damaged: it lacks `descr`, `fortran_order` or `shape`".into()),
        }
    }
}

/// The part of the dictionary that is still to be parsed.
struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    /// Skips `token` if it comes next, and returns whether it did.
    fn skip(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), Problem> {
        if self.skip(token) { Ok(()) } else { Err(self.lacks(&format!("`{token}`"))) }
    }

    /// Returns the error for a header that lacks `what` at this point.
    fn lacks(&self, what: &str) -> Problem {
        let found: String = self.0.trim().chars().take(20).collect();
        format!("its header is damaged: it has {found:?} where {what} should be").into()
    }

    /// Reads items that are separated by commas, up to and including the bracket `end`.
    fn items(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<(), Problem>) -> Result<(), Problem> {
        while !self.skip(end) {
            item(self)?;
            if !self.skip(",") {
                return self.expect(end);
            }
        }
        Ok(())
    }

    fn string(&mut self) -> Result<&'a str, Problem> {
        // Python 2 marks a Unicode string in this way.
        self.skip("u");
        let quote = ["'", "\""].into_iter().find(|quote| self.skip(quote));
        let (string, rest) = quote.and_then(|quote| self.0.split_once(quote)).ok_or_else(|| self.lacks("a string"))?;
        self.0 = rest;
        Ok(string)
    }

    /// Reads a type that stands inside `depth` structs.
    fn dtype(&mut self, depth: usize) -> Result<Dtype, Problem> {
        if !self.skip("[") {
            return Ok(Dtype::Plain(self.string()?.to_owned()));
        }
        if depth == MAX_DEPTH {
            return Err(format!("its type has structs that nest more than {MAX_DEPTH} deep").into());
        }
        let mut fields = Vec::new();
        self.items("]", |text| {
            text.expect("(")?;
            let name = text.string()?.to_owned();
            text.expect(",")?;
            let dtype = text.dtype(depth + 1)?;
            let shape = if text.skip(",") { text.extents()? } else { Vec::new() };
            fields.push((name, dtype, shape));
            text.expect(")")
        })?;
        Ok(Dtype::Structured(fields))
    }

    fn truth(&mut self) -> Result<bool, Problem> {
        let is_true = self.skip("True");
        if is_true || self.skip("False") { Ok(is_true) } else { Err(self.lacks("`True` or `False`")) }
    }

    fn extents(&mut self) -> Result<Vec<usize>, Problem> {
        let mut extents = Vec::new();
        self.expect("(")?;
        self.items(")", |text| text.extent().map(|extent| extents.push(extent)))?;
        // NumPy too refuses a shape whose other extents overflow, even if one of them is 0.
        let bytes = extents.iter().try_fold(16usize, |bytes, &extent| bytes.checked_mul(extent.max(1)));
        bytes.map(|_| extents).ok_or_else(|| "its shape is too large".into())
    }

    fn extent(&mut self) -> Result<usize, Problem> {
        let start = self.0.trim_start();
        let rest = start.trim_start_matches(|letter: char| letter.is_ascii_digit());
        if rest.len() == start.len() {
            return Err(self.lacks("an extent"));
        }
        self.0 = rest;
        // Python 2 writes a long integer as `2L`.
        self.skip("L");
        Ok(start[..start.len() - rest.len()].parse().unwrap_or(usize::MAX))
    }
}
