//! Reads a code object as AMD's loader does: by its segments, its dynamic symbols and its note.

mod descriptor;
mod metadata;

use object::read::elf::{ElfFile64, ProgramHeader};
use object::{LittleEndian, Object, ObjectSegment, ObjectSymbol};

pub use self::descriptor::Descriptor;
pub use self::metadata::Metadata;
use crate::config::Arch;
use crate::decode::{self, Program};
use crate::status::{Failure, INVALID_IMAGE, NO_BINARY_FOR_GPU, Result};

const ET_DYN: u64 = 3;
const EM_AMDGPU: u64 = 224;
const OSABI_AMDGPU_HSA: u64 = 64;
const PF_X: u32 = 1;

pub struct Segment {
    pub address: u64,
    pub bytes: Vec<u8>,
}

pub struct Kernel {
    pub arch: Arch,
    pub metadata: Metadata,
    pub descriptor: Descriptor,
    /// The address of the first instruction, relative to the module.
    pub entry: u64,
    pub program: Program,
}

pub struct CodeObject {
    pub segments: Vec<Segment>,
    pub kernels: Vec<Kernel>,
}

/// A little-endian number.
fn field(bytes: &[u8], offset: usize, size: usize) -> u64 {
    bytes[offset..][..size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// HIP is given no length, and so finds it from the headers. `prefix` gives the start of the file.
pub fn file_size<'a>(prefix: impl Fn(usize) -> &'a [u8]) -> Option<usize> {
    if !(1..=6).all(|size| b"\x7fELF\x02\x01".starts_with(prefix(size))) {
        return None;
    }
    let table = field(prefix(64), 40, 8) as usize;
    let count = field(prefix(64), 60, 2) as usize;
    let end = table.checked_add(count * 64)?.max(64);
    let sections = prefix(end)[table..].chunks_exact(64).take(count);
    let no_bits = 8;
    let stored = sections.filter(|it| field(it, 4, 4) != no_bits);
    Some(stored.map(|it| (field(it, 24, 8) + field(it, 32, 8)) as usize).fold(end, usize::max))
}

impl CodeObject {
    pub fn parse(file: &[u8], arch: Arch) -> Result<Self> {
        let invalid = |reason: String| Failure::new(INVALID_IMAGE, reason);
        let elf = ElfFile64::<LittleEndian>::parse(file).map_err(|error| invalid(error.to_string()))?;
        if [field(file, 7, 1), field(file, 16, 2), field(file, 18, 2)] != [OSABI_AMDGPU_HSA, ET_DYN, EM_AMDGPU] {
            return Err(invalid("it is not a shared object for AMD's HSA".into()));
        }
        // The device has XNACK off and ECC on, so code must not demand the opposite.
        let flags = field(file, 48, 4);
        if flags as u8 != arch.machine() || flags & 0x300 == 0x300 || flags & 0xc00 == 0x800 {
            return Err(Failure::new(NO_BINARY_FOR_GPU, format!("its flags, {flags:#x}, do not suit {}", arch.name())));
        }
        Self::read(&elf, arch).map_err(|error| invalid(error.to_string()))
    }

    fn read(elf: &ElfFile64<LittleEndian>, arch: Arch) -> Result<Self, Box<dyn std::error::Error>> {
        if elf.dynamic_relocations().is_some_and(|mut all| all.next().is_some()) {
            return Err("dynamic relocations are not supported".into());
        }
        let mut segments = Vec::new();
        let mut executable = Vec::new();
        for segment in elf.segments() {
            let address = segment.address();
            let mut bytes = segment.data()?.to_vec();
            if (address ^ segment.file_range().0) % segment.align().max(1) != 0 || (address | segment.size()) >> 30 != 0
            {
                return Err(format!("the segment at {address:#x} is misaligned or too large").into());
            }
            bytes.resize(segment.size() as usize, 0);
            if segment.elf_program_header().p_flags(LittleEndian).0 & PF_X != 0 {
                executable.push(address..address + segment.size());
            }
            segments.push(Segment { address, bytes });
        }
        let from = |address: u64| {
            let rest = |it: &&Segment| (it.address..it.address + it.bytes.len() as u64).contains(&address);
            let segment = segments.iter().find(rest).ok_or_else(|| format!("no segment holds {address:#x}"))?;
            Ok::<_, String>(&segment.bytes[(address - segment.address) as usize..])
        };
        let mut kernels = Vec::new();
        for metadata in Metadata::parse(note(elf)?, arch)? {
            let symbol = elf.dynamic_symbols().find(|it| it.name() == Ok(&metadata.symbol) && it.is_definition());
            let address = symbol.ok_or_else(|| format!("`{}` is not defined", metadata.symbol))?.address();
            let bytes = from(address)?.first_chunk().filter(|_| address % 64 == 0);
            let descriptor = Descriptor::parse(bytes.ok_or("a descriptor is misaligned or cut short")?, arch)?;
            descriptor.check(&metadata)?;
            let entry = address.wrapping_add(descriptor.entry_offset);
            if entry % 256 != 0 || !executable.iter().any(|range| range.contains(&entry)) {
                return Err(format!("the entry point, {entry:#x}, is misaligned or not executable").into());
            }
            let program = decode::program(from(entry)?, arch, descriptor.registers)
                .map_err(|reason| format!("in `{}`: {reason}", metadata.name))?;
            kernels.push(Kernel { arch, metadata, descriptor, entry, program });
        }
        Ok(Self { segments, kernels })
    }
}

fn note<'a>(elf: &ElfFile64<'a, LittleEndian>) -> Result<&'a [u8], Box<dyn std::error::Error>> {
    for header in elf.elf_program_headers() {
        let Some(mut notes) = header.notes(LittleEndian, elf.data())? else { continue };
        while let Some(note) = notes.next()? {
            if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == 32 {
                return Ok(note.desc());
            }
        }
    }
    Err("no segment holds the metadata note".into())
}
