//! Links LLVM's relocatable AMDGPU object into the shared object that HIP loads, so that users
//! need no `ld.lld`. All its relocations are relative, and are resolved here.
//!
//! Addresses equal file offsets. The segments are read-only data, then code, then `.dynamic`.

use std::error::Error;

use object::read::elf::{ElfFile64, SectionHeader as _};
use object::write::elf::{FileHeader, ProgramHeader, SectionHeader, SectionIndex, Sym, Writer};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, elf};

const PAGE: u64 = 0x1000;
const R_AMDGPU_REL32: u32 = 4;
const R_AMDGPU_REL64: u32 = 5;
const R_AMDGPU_REL32_LO: u32 = 10;
const R_AMDGPU_REL32_HI: u32 = 11;

type Input<'d> = ElfFile64<'d, Endianness>;
type Linked<T> = Result<T, Box<dyn Error>>;

/// A section of the input that is loaded.
struct Placed<'d> {
    input: object::SectionIndex,
    output: SectionIndex,
    header: SectionHeader,
    name: object::write::StringId,
    data: &'d [u8],
}

impl Placed<'_> {
    fn is_code(&self) -> bool {
        self.header.sh_flags.contains(elf::SHF_EXECINSTR)
    }
}

/// Links the bytes of a relocatable object, and returns those of the shared object.
pub(crate) fn shared_object(relocatable: &[u8]) -> Linked<Vec<u8>> {
    let input = Input::parse(relocatable)?;
    let symbols: Vec<_> = input.symbols().filter(|symbol| symbol.is_global()).collect();
    let mut bytes = Vec::new();
    let symbol_count = symbols.len() as u32 + 1;
    // The writer takes two passes, which must go in the same order: every part is first reserved, and then written.
    let mut out = Writer::new(Endianness::Little, true, &mut bytes);

    out.reserve_file_header();
    out.reserve_program_headers(5);
    out.reserve_null_section_index();
    out.reserve_dynsym_section_index();
    out.reserve_hash_section_index();
    out.reserve_dynstr_section_index();
    let mut sections = loaded_sections(&input, &mut out)?;
    out.reserve_dynamic_section_index();
    // AMD's loader finds kernels in `.symtab`, and HIP their metadata through `.dynsym`.
    out.reserve_symtab_section_index();
    out.reserve_strtab_section_index();
    out.reserve_shstrtab_section_index();
    out.reserve_null_dynamic_symbol_index();
    out.reserve_null_symbol_index();
    let mut names = Vec::new();
    for symbol in &symbols {
        names.push((out.add_dynamic_string(symbol.name_bytes()?), out.add_string(symbol.name_bytes()?)));
        out.reserve_dynamic_symbol_index();
        out.reserve_symbol_index(None);
    }
    let dynsym = out.reserve_dynsym();
    let hash = out.reserve_hash(1, symbol_count);
    let dynstr = out.reserve_dynstr()?;
    let mut data_end = out.reserved_len();
    let mut code = None;
    for section in &mut sections {
        let align = if section.is_code() && code.is_none() { PAGE } else { section.header.sh_addralign.max(1) };
        let at = out.reserve(section.header.sh_size, align);
        section.header.sh_offset = at;
        section.header.sh_addr = at;
        match section.is_code() {
            true => code = code.or(Some(at)),
            false => data_end = out.reserved_len(),
        }
    }
    let code = code.ok_or("the object has no code")?;
    let code_end = out.reserved_len();
    let tags = [
        (elf::DT_SYMTAB, dynsym),
        (elf::DT_SYMENT, 24),
        (elf::DT_STRTAB, dynstr),
        (elf::DT_STRSZ, out.dynstr_len().into()),
        (elf::DT_HASH, hash),
        (elf::DT_NULL, 0),
    ];
    out.reserve_until(code_end.next_multiple_of(PAGE));
    let dynamic = out.reserve_dynamic(tags.len());
    let dynamic_end = out.reserved_len();
    out.reserve_symtab();
    out.reserve_strtab()?;
    out.reserve_shstrtab()?;
    out.reserve_section_headers();

    out.write_file_header(&FileHeader {
        e_type: elf::ET_DYN,
        ..FileHeader::from_raw(Endianness::Little, input.elf_header())
    })?;
    let note = &sections
        .iter()
        .find(|section| section.header.sh_type == elf::SHT_NOTE)
        .ok_or("the object has no metadata")?
        .header;
    out.write_align_program_headers();
    for (p_type, p_flags, start, end, p_align) in [
        (elf::PT_LOAD, elf::PF_R, 0, data_end, PAGE),
        (elf::PT_LOAD, elf::PF_R | elf::PF_X, code, code_end, PAGE),
        (elf::PT_LOAD, elf::PF_R | elf::PF_W, dynamic, dynamic_end, PAGE),
        (elf::PT_DYNAMIC, elf::PF_R | elf::PF_W, dynamic, dynamic_end, 8),
        (elf::PT_NOTE, elf::PF_R, note.sh_offset, note.sh_offset + note.sh_size, 4),
    ] {
        let size = end - start;
        out.write_program_header(&ProgramHeader {
            p_type,
            p_flags,
            p_offset: start,
            p_vaddr: start,
            p_paddr: start,
            p_filesz: size,
            p_memsz: size,
            p_align,
        });
    }
    let entry = |symbol: &object::read::elf::ElfSymbol64<Endianness>, st_name| -> Linked<Sym> {
        let raw = symbol.elf_symbol();
        let (section, st_value) = locate(&sections, symbol)?;
        Ok(Sym {
            section: Some(section.0),
            st_name,
            st_info: raw.st_info,
            st_other: raw.st_other,
            st_shndx: elf::SHN_UNDEF,
            st_value,
            st_size: symbol.size(),
        })
    };
    out.write_null_dynamic_symbol();
    for (symbol, name) in symbols.iter().zip(&names) {
        out.write_dynamic_symbol(&entry(symbol, out.dynamic_string_offset(Some(name.0)))?);
    }
    out.write_hash(1, symbol_count, |index| (index > 0).then_some(0));
    out.write_dynstr();
    for section in &sections {
        out.pad_until(section.header.sh_offset);
        out.write(&relocated(&input, &sections, section)?);
    }
    out.pad_until(dynamic);
    tags.into_iter().try_for_each(|(tag, value)| out.write_dynamic(tag, value))?;
    out.write_null_symbol();
    for (symbol, name) in symbols.iter().zip(&names) {
        out.write_symbol(&entry(symbol, out.string_offset(Some(name.1)))?);
    }
    out.write_strtab();
    out.write_shstrtab();
    out.write_null_section_header();
    out.write_dynsym_section_header(dynsym, 1);
    out.write_hash_section_header(hash);
    out.write_dynstr_section_header(dynstr);
    for section in &sections {
        out.write_section_header(&SectionHeader {
            sh_name: out.section_name_offset(Some(section.name)),
            ..section.header.clone()
        });
    }
    out.write_dynamic_section_header(dynamic);
    out.write_symtab_section_header(1);
    out.write_strtab_section_header();
    out.write_shstrtab_section_header();
    Ok(bytes)
}

/// Returns the sections to load, with the code last.
fn loaded_sections<'d>(input: &Input<'d>, out: &mut Writer<'d>) -> Linked<Vec<Placed<'d>>> {
    let flags = |section: &object::read::elf::ElfSection64<Endianness>| {
        section.elf_section_header().sh_flags(Endianness::Little)
    };
    let mut loaded: Vec<_> =
        input.sections().filter(|section| flags(section).contains(elf::SHF_ALLOC) && section.size() > 0).collect();
    loaded.sort_by_key(|section| flags(section).contains(elf::SHF_EXECINSTR));
    let mut placed = Vec::new();
    for section in loaded {
        if flags(&section).contains(elf::SHF_WRITE) {
            return Err(format!("the object has a writable section, {}", section.name()?).into());
        }
        let header = SectionHeader::from_raw(Endianness::Little, section.elf_section_header());
        let name = out.add_section_name(section.name_bytes()?);
        let output = out.reserve_section_index();
        placed.push(Placed { input: section.index(), output, header, name, data: section.data()? });
    }
    Ok(placed)
}

/// Returns the section and the address of a symbol in the output.
fn locate<'d>(sections: &[Placed], symbol: &impl ObjectSymbol<'d>) -> Linked<(SectionIndex, u64)> {
    let section = sections.iter().find(|section| Some(section.input) == symbol.section_index());
    let section = section.ok_or_else(|| format!("`{}` is not defined", symbol.name().unwrap_or("?")))?;
    Ok((section.output, section.header.sh_addr + symbol.address()))
}

/// Returns the contents of `section` with its relocations applied.
fn relocated(input: &Input, sections: &[Placed], section: &Placed) -> Linked<Vec<u8>> {
    let mut data = section.data.to_vec();
    for (offset, relocation) in input.section_by_index(section.input)?.relocations() {
        let (RelocationTarget::Symbol(symbol), RelocationFlags::Elf { r_type }) =
            (relocation.target(), relocation.flags())
        else {
            return Err("a relocation has no symbol".into());
        };
        let target = locate(sections, &input.symbol_by_index(symbol)?)?.1.wrapping_add_signed(relocation.addend());
        let distance = target.wrapping_sub(section.header.sh_addr + offset).to_le_bytes();
        let field = match r_type.0 {
            R_AMDGPU_REL64 => &distance[..],
            R_AMDGPU_REL32 | R_AMDGPU_REL32_LO => &distance[..4],
            R_AMDGPU_REL32_HI => &distance[4..],
            other => return Err(format!("relocation type {other} is not relative").into()),
        };
        data.get_mut(offset as usize..offset as usize + field.len())
            .ok_or("a relocation is outside its section")?
            .copy_from_slice(field);
    }
    Ok(data)
}
