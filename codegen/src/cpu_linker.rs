//! Links the object files of a CPU kernel into one [`Image`], which loads with no LLVM and no system linker.
//!
//! The files are ELF on every host. Their code is position-independent and has no writable data, so every relocation is
//! resolved here. A call of the C library goes through a *stub*, which jumps to an address that the loader fills in.

use std::error::Error;

use object::read::elf::{ElfFile64, SectionHeader as _};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, elf};
use quadrille_ir::backend::StageInterface;
use quadrille_targets::{Architecture, Image, import_address};
use rustc_hash::FxHashMap;

type Linked<T> = Result<T, Box<dyn Error>>;

/// `jmp [rip + 2]` and padding, and `ldr x16, 8; br x16`. Each jumps to the address that follows it.
const X86_STUB: [u8; 8] = [0xff, 0x25, 2, 0, 0, 0, 0xcc, 0xcc];
const ARM_STUB: [u8; 8] = [0x50, 0, 0, 0x58, 0, 0x02, 0x1f, 0xd6];

/// Links `objects`, and returns the encoded image.
pub(crate) fn link(architecture: Architecture, objects: &[Vec<u8>], stages: &[StageInterface]) -> Linked<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut functions = FxHashMap::default();
    let mut imports: Vec<(&str, usize)> = Vec::new();
    // The last file has the routines, which the others call.
    for object in objects.iter().rev() {
        let file = ElfFile64::<Endianness>::parse(&object[..])?;
        let mut starts = FxHashMap::default();
        for section in file.sections() {
            let flags = section.elf_section_header().sh_flags(Endianness::Little);
            if !flags.contains(elf::SHF_ALLOC) || section.name()? == ".eh_frame" {
                continue;
            }
            if flags.contains(elf::SHF_WRITE) && section.size() > 0 {
                return Err(format!("the object has a writable section, {}", section.name()?).into());
            }
            starts.insert(section.index(), append(&mut bytes, section.data()?, section.align() as usize));
        }

        let mut offsets = FxHashMap::default();
        for symbol in file.symbols() {
            let name = symbol.name()?;
            if let Some(start) = symbol.section_index().and_then(|section| starts.get(&section)) {
                offsets.insert(symbol.index(), start + symbol.address() as usize);
                functions.insert(name, start + symbol.address() as usize);
            } else if let Some(&start) = functions.get(name).filter(|_| symbol.is_undefined() && !name.is_empty()) {
                offsets.insert(symbol.index(), start);
            } else if symbol.is_undefined() && import_address(name).is_some() {
                let stub = if architecture == Architecture::Arm { ARM_STUB } else { X86_STUB };
                let start = append(&mut bytes, [stub, [0; 8]].as_flattened(), 16);
                offsets.insert(symbol.index(), start);
                imports.push((name, start + stub.len()));
            }
        }

        for (&section, &start) in &starts {
            for (offset, relocation) in file.section_by_index(section)?.relocations() {
                let (RelocationTarget::Symbol(index), RelocationFlags::Elf { r_type }) =
                    (relocation.target(), relocation.flags())
                else {
                    return Err("a relocation has no symbol".into());
                };
                let symbol = file.symbol_by_index(index)?;
                let target =
                    offsets.get(&index).ok_or_else(|| format!("`{}` is not defined", symbol.name().unwrap_or("?")))?;
                let place = start + offset as usize;
                let field = bytes[place..].first_chunk_mut().ok_or("a relocation is outside its section")?;
                let target = *target as i64 + relocation.addend();
                let patched = match architecture {
                    Architecture::X86(_) => patch_x86(r_type, symbol.is_undefined(), target - place as i64),
                    Architecture::Arm => patch_arm(r_type, u32::from_le_bytes(*field), place as i64, target),
                };
                *field = patched.ok_or_else(|| format!("relocation {} cannot be resolved", r_type.0))?.to_le_bytes();
            }
        }
    }
    let offset = |stage: &StageInterface| functions.get(stage.symbol.as_str()).copied().ok_or("a stage has no code");
    Ok(Image { bytes: &bytes, stages: stages.iter().map(offset).collect::<Result<_, _>>()?, imports }.encode())
}

/// Appends `more` at the next multiple of `align`, and returns its offset.
fn append(bytes: &mut Vec<u8>, more: &[u8], align: usize) -> usize {
    let start = bytes.len().next_multiple_of(align.max(1));
    bytes.resize(start, 0);
    bytes.extend(more);
    start
}

/// Returns the low `bits` of `value`, if it fits them as a signed number.
fn signed_field(value: i64, bits: u32) -> Option<u32> {
    matches!(value >> (bits - 1), -1 | 0).then_some(value as u32 & u32::MAX >> (32 - bits))
}

/// Returns the field of a relocation whose symbol is `distance` bytes further on.
fn patch_x86(kind: elf::RelocationType, is_stub: bool, distance: i64) -> Option<u32> {
    match kind {
        elf::R_X86_64_PC32 | elf::R_X86_64_PLT32 => signed_field(distance, 32),
        // The code wants the place that holds the function's address.
        elf::R_X86_64_GOTPCREL | elf::R_X86_64_GOTPCRELX | elf::R_X86_64_REX_GOTPCRELX if is_stub => {
            signed_field(distance + X86_STUB.len() as i64, 32)
        }
        _ => None,
    }
}

/// Returns the `instruction` at the offset `place`, changed so that it refers to the offset `target`.
fn patch_arm(kind: elf::RelocationType, instruction: u32, place: i64, target: i64) -> Option<u32> {
    let within_page = |scale: u32| Some((target as u32 & 0xfff) >> scale << 10);
    let field = match kind {
        elf::R_AARCH64_PREL32 => signed_field(target - place, 32),
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => signed_field((target - place) >> 2, 26),
        elf::R_AARCH64_ADR_PREL_PG_HI21 => {
            signed_field((target >> 12) - (place >> 12), 21).map(|pages| (pages & 3) << 29 | pages >> 2 << 5)
        }
        elf::R_AARCH64_ADD_ABS_LO12_NC | elf::R_AARCH64_LDST8_ABS_LO12_NC => within_page(0),
        elf::R_AARCH64_LDST16_ABS_LO12_NC => within_page(1),
        elf::R_AARCH64_LDST32_ABS_LO12_NC => within_page(2),
        elf::R_AARCH64_LDST64_ABS_LO12_NC => within_page(3),
        elf::R_AARCH64_LDST128_ABS_LO12_NC => within_page(4),
        _ => None,
    };
    field.map(|field| instruction | field)
}
