//! Checking a cubin before the driver reads it.
//!
//! The driver is given no length, and follows the file's offsets and indices as they are. So each
//! must be shown to lead somewhere inside it. NVIDIA publishes no layout of its own sections; theirs
//! here are as `cuobjdump -elf` shows them for the output of CUDA 11 to 13.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Rel64, Rela64, SectionHeader64, Sym64};
use object::pod::{Pod, slice_from_all_bytes};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

const CUDA_INFO: u32 = elf::SHT_LOPROC;
const CUDA_CALL_GRAPH: u32 = elf::SHT_LOPROC + 0x1;
const CUDA_PROTOTYPE: u32 = elf::SHT_LOPROC + 0x2;
const CUDA_GLOBAL: u32 = elf::SHT_LOPROC + 0x7;
const CUDA_LOCAL: u32 = elf::SHT_LOPROC + 0x9;
const CUDA_SHARED: u32 = elf::SHT_LOPROC + 0xa;
const CUDA_RESERVED_SHARED: u32 = elf::SHT_LOPROC + 0x15;
const CUDA_COMPAT: u32 = elf::SHT_LOPROC + 0x86;
// From sm_100 on there is a second form of the code, Mercury, with tables of its own.
const MERCURY_CODE: u32 = elf::SHT_LOPROC + 0x16;
const MERCURY_RELA: u32 = elf::SHT_LOPROC + 0x82;
const MERCURY_INFO: u32 = elf::SHT_LOPROC + 0x83;
const MERCURY_SYMTAB: u32 = elf::SHT_LOPROC + 0x85;
/// The types that take no room in the file.
const NO_BITS: [u32; 5] =
    [elf::SHT_NOBITS, CUDA_GLOBAL, CUDA_LOCAL, CUDA_SHARED, CUDA_RESERVED_SHARED];
const SYMBOL_TABLES: [u32; 3] = [elf::SHT_SYMTAB, elf::SHT_DYNSYM, MERCURY_SYMTAB];
/// The format of an attribute whose value follows its header. The others hold theirs within it.
const SIZED_ATTRIBUTE: u8 = 4;
/// The attributes whose value is a symbol's index and one more word: the parameters' bank, the
/// frame size, the least stack size, the greatest, and the register count.
const SYMBOL_ATTRIBUTES: [u8; 5] = [0x0a, 0x11, 0x12, 0x23, 0x2f];
/// The attribute whose value is a list of symbols' indices: the functions from outside.
const EXTERNS_ATTRIBUTE: u8 = 0x0f;
/// The note that names the tool: its version, the offsets of five strings, and those strings.
const TOOLKIT_NOTE: u32 = 2000;

type Section = SectionHeader64<LE>;
/// The error says what is wrong.
type Checked<T = ()> = Result<T, String>;

struct Cubin<'a> {
    file: &'a [u8],
    sections: &'a [Section],
}

fn ensure(holds: bool, fault: &str) -> Checked {
    if holds { Ok(()) } else { Err(fault.into()) }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes)
}

/// `file` must be aligned to 8 bytes.
pub(super) fn check(file: &[u8]) -> Checked {
    let unreadable = |error: object::Error| error.to_string();
    let header = FileHeader64::<LE>::parse(file).map_err(unreadable)?;
    ensure(header.is_little_endian(), "it is big-endian")?;
    ensure(usize::from(header.e_ehsize(LE)) == size_of_val(header), "its header's size is wrong")?;

    // Both counts must be the header's own, which rules out ELF's extended numbering.
    let segments = header.program_headers(LE, file).map_err(unreadable)?;
    let sections = header.section_headers(LE, file).map_err(unreadable)?;
    ensure(segments.len() == usize::from(header.e_phnum(LE)), "its count of segments is wrong")?;
    ensure(sections.len() == usize::from(header.e_shnum(LE)), "its count of sections is wrong")?;
    ensure(header.e_phoff(LE) <= file.len() as u64, "its segment table is outside it")?;
    for (index, segment) in segments.iter().enumerate() {
        let inside = segment.data(LE, file).is_ok() && segment.p_offset(LE) <= file.len() as u64;
        ensure(inside, &format!("segment {index} is outside it"))?;
    }

    let cubin = Cubin { file, sections };
    let names = cubin.strings(header.e_shstrndx(LE).into())?;
    sections.iter().enumerate().try_for_each(|(index, section)| {
        ensure((section.sh_name(LE) as usize) < names.len(), "its name is outside the table")
            .and_then(|()| cubin.check_section(section))
            .map_err(|fault| format!("in section {index}, {fault}"))
    })
}

impl<'a> Cubin<'a> {
    fn section(&self, index: u32) -> Checked<&'a Section> {
        self.sections.get(index as usize).ok_or_else(|| format!("there is no section {index}"))
    }

    fn bytes(&self, section: &Section) -> Checked<&'a [u8]> {
        let size = if NO_BITS.contains(&section.sh_type(LE)) { 0 } else { section.sh_size(LE) };
        let rest = usize::try_from(section.sh_offset(LE)).ok().and_then(|at| self.file.get(at..));
        rest.and_then(|rest| rest.get(..size.try_into().ok()?))
            .ok_or_else(|| "the contents are outside the file".into())
    }

    fn entries<T: Pod>(&self, section: &Section) -> Checked<&'a [T]> {
        ensure(section.sh_entsize(LE) == size_of::<T>() as u64, "the entries' size is wrong")?;
        slice_from_all_bytes(self.bytes(section)?).map_err(|()| "the table is not whole".into())
    }

    /// A table in which every offset is that of a C string.
    fn strings(&self, index: u32) -> Checked<&'a [u8]> {
        let section = self.section(index)?;
        let table = self.bytes(section)?;
        let whole = section.sh_type(LE) == elf::SHT_STRTAB && table.last() == Some(&0);
        ensure(whole, &format!("section {index} is no table of strings")).map(|()| table)
    }

    /// Fails unless the table that `section` links to has a symbol with this index.
    fn check_symbol(&self, section: &Section, index: u32) -> Checked {
        let table = self.section(section.sh_link(LE))?;
        ensure(SYMBOL_TABLES.contains(&table.sh_type(LE)), "the link is to no table of symbols")?;
        let count = self.entries::<Sym64<LE>>(table)?.len();
        ensure((index as usize) < count, "a symbol's index is outside the table")
    }

    fn check_section(&self, section: &Section) -> Checked {
        let (bytes, info) = (self.bytes(section)?, section.sh_info(LE));
        self.section(section.sh_link(LE))?;
        let align = section.sh_addralign(LE);
        ensure(align == 0 || align.is_power_of_two(), "the alignment is no power of two")?;
        let kind = section.sh_type(LE);
        if section.sh_flags(LE) & u64::from(elf::SHF_EXECINSTR) != 0 || kind == MERCURY_CODE {
            // Code names its function here, under a count of registers in the top byte.
            if section.sh_link(LE) != 0 || info != 0 {
                self.check_symbol(section, info & 0xff_ffff)?;
            }
        } else if !SYMBOL_TABLES.contains(&kind) {
            self.section(info)?;
        }
        match kind {
            _ if SYMBOL_TABLES.contains(&kind) => self.check_symbols(section),
            elf::SHT_REL => self.entries::<Rel64<LE>>(section)?.iter().try_for_each(|entry| {
                self.check_relocation(section, entry.r_info.get(LE), entry.r_offset.get(LE))
            }),
            elf::SHT_RELA | MERCURY_RELA => {
                self.entries::<Rela64<LE>>(section)?.iter().try_for_each(|entry| {
                    self.check_relocation(section, entry.r_info.get(LE), entry.r_offset.get(LE))
                })
            }
            elf::SHT_NOTE => self.check_notes(section),
            CUDA_INFO | MERCURY_INFO | CUDA_COMPAT => self.check_attributes(section, bytes),
            CUDA_CALL_GRAPH | CUDA_PROTOTYPE => self.check_functions(section),
            _ => Ok(()),
        }
    }

    fn check_symbols(&self, table: &Section) -> Checked {
        let (symbols, names) =
            (self.entries::<Sym64<LE>>(table)?, self.strings(table.sh_link(LE))?);
        ensure(table.sh_info(LE) as usize <= symbols.len(), "the count of locals is too large")?;
        for symbol in symbols {
            let name = symbol.st_name.get(LE) as usize;
            ensure(name < names.len(), "a symbol's name is outside the table")?;
            let (binding, section) = (symbol.st_bind(), symbol.st_shndx.get(LE));
            ensure(binding <= elf::STB_WEAK, "a symbol has no known binding")?;
            // The driver looks up only the others, and then follows what it found.
            let is_local_function = binding == elf::STB_LOCAL && symbol.st_type() == elf::STT_FUNC;
            ensure(!is_local_function || section != elf::SHN_UNDEF, "a function is nowhere")?;
            let home = match section {
                elf::SHN_UNDEF | elf::SHN_ABS | elf::SHN_COMMON => continue,
                index => self.section(index.into())?,
            };
            // Mercury's code is packed, so places in it are not offsets. Nor are those in local and
            // shared memory before linking.
            let has_offsets = ![MERCURY_CODE, CUDA_LOCAL, CUDA_SHARED].contains(&home.sh_type(LE));
            if has_offsets && (symbol.st_size.get(LE) > 0 || !NO_BITS.contains(&home.sh_type(LE))) {
                let start = symbol.st_value.get(LE).checked_sub(home.sh_addr(LE));
                let end = start.and_then(|start| start.checked_add(symbol.st_size.get(LE)));
                let inside = end.is_some_and(|end| end <= home.sh_size(LE));
                ensure(inside, "a symbol is outside its section")?;
            }
        }
        Ok(())
    }

    fn check_relocation(&self, table: &Section, info: u64, offset: u64) -> Checked {
        self.check_symbol(table, (info >> 32) as u32)?;
        let target = self.section(table.sh_info(LE))?;
        let width = match info as u32 {
            // One byte of an address in a packed struct.
            0x4c..=0x5b | 0x68..=0x6f => 1,
            // An address or an offset of 32 bits.
            1 | 3 => 4,
            // The widths of Mercury's types are not known.
            _ if table.sh_type(LE) == MERCURY_RELA => 1,
            _ => 8,
        };
        let inside = offset.saturating_add(width) <= self.bytes(target)?.len() as u64;
        ensure(inside || target.sh_type(LE) == MERCURY_CODE, "a relocation is outside its section")
    }

    fn check_notes(&self, section: &Section) -> Checked {
        let notes = section.notes(LE, self.file).map_err(|error| error.to_string())?;
        for note in notes.into_iter().flatten() {
            let note = note.map_err(|error| error.to_string())?;
            if note.n_type(LE) == TOOLKIT_NOTE {
                let (head, text) = note.desc().split_at_checked(24).ok_or("a note is cut short")?;
                let is_string = |at: u32| text.get(at as usize..).is_some_and(|s| s.contains(&0));
                ensure(words(head).skip(1).all(is_string), "a string is outside its note")?;
            }
        }
        Ok(())
    }

    /// Each is a format, a name, and two bytes that are its value or its value's size.
    fn check_attributes(&self, section: &Section, mut rest: &[u8]) -> Checked {
        const CUT: &str = "an attribute is cut short";
        while !rest.is_empty() {
            let (&[format, name, low, high], after) = rest.split_first_chunk().ok_or(CUT)?;
            ensure((1..=SIZED_ATTRIBUTE).contains(&format), "an attribute has no known format")?;
            let size = if format == SIZED_ATTRIBUTE { u16::from_le_bytes([low, high]) } else { 0 };
            let value;
            (value, rest) = after.split_at_checked(size.into()).ok_or(CUT)?;
            let symbols = match name {
                _ if section.sh_type(LE) == CUDA_COMPAT => &[],
                _ if SYMBOL_ATTRIBUTES.contains(&name) => &value.get(..8).ok_or(CUT)?[..4],
                EXTERNS_ATTRIBUTE => value,
                _ => &[],
            };
            words(symbols).try_for_each(|index| self.check_symbol(section, index))?;
        }
        Ok(())
    }

    /// Each entry is a function's symbol, and one more word. A call graph has parts, each after an
    /// entry whose second word is negative. In the first, that word is the callee's symbol.
    fn check_functions(&self, section: &Section) -> Checked {
        let mut in_calls = section.sh_type(LE) == CUDA_CALL_GRAPH;
        for entry in self.entries::<[u32; 2]>(section)? {
            let [function, other] = entry.map(u32::from_le);
            self.check_symbol(section, function)?;
            match other.cast_signed() {
                -4..0 if function == 0 => in_calls = other.cast_signed() == -1,
                _ if in_calls => self.check_symbol(section, other)?,
                _ => {}
            }
        }
        Ok(())
    }
}
