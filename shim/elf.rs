//! Names and finds the functions of loaded libraries.
//!
//! `dladdr` and `dlsym` take the lock that `dlopen` holds while initialisers run. We may be
//! inside the driver's locks, and an initialiser may be waiting for those.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ops::Range;
use core::slice;

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_GNU_HASH: usize = 0x6fff_fef5;

/// The start of `struct dl_phdr_info`. It is only made for code that this thread is running or has
/// just looked up, so the library stays loaded.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Library {
    base: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

/// `Elf64_Phdr`.
#[repr(C)]
struct Segment {
    kind: u32,
    _flags: u32,
    _file_offset: usize,
    offset: usize,
    _physical_address: usize,
    _file_size: usize,
    size: usize,
    _alignment: usize,
}

/// `Elf64_Sym`.
#[repr(C)]
struct Symbol {
    name: u32,
    _kind_and_visibility: u16,
    /// 0 if it is defined elsewhere.
    section: u16,
    offset: usize,
    size: usize,
}

type Visitor<'a> = &'a mut dyn FnMut(&Library) -> bool;

unsafe extern "C" {
    fn dl_iterate_phdr(
        visit: extern "C" fn(&Library, usize, &mut Visitor) -> c_int,
        visitor: *mut c_void,
    ) -> c_int;
}

impl Library {
    /// The first answer that `ask` gives of a library, in the order in which they were loaded.
    pub fn find<T>(mut ask: impl FnMut(&Self) -> Option<T>) -> Option<T> {
        extern "C" fn visit(library: &Library, _: usize, visitor: &mut Visitor) -> c_int {
            visitor(library).into()
        }
        let mut found = None;
        let mut visitor: Visitor = &mut |library| {
            found = ask(library);
            found.is_some()
        };
        // SAFETY: `visit` gets the pointer back, and nothing else uses `visitor` meanwhile.
        unsafe { dl_iterate_phdr(visit, (&raw mut visitor).cast()) };
        found
    }

    pub fn at(address: usize) -> Option<Self> {
        // The base rules out most libraries, and spares a cache miss on each one's headers.
        Self::find(|it| (it.base <= address && it.holds(address)).then_some(*it))
    }

    /// The shim itself.
    pub fn own() -> Option<Self> {
        Self::at(Self::own as fn() -> _ as usize)
    }

    pub fn path(&self) -> &CStr {
        // SAFETY: the loader gives each library a C string, empty for the program itself.
        unsafe { CStr::from_ptr(self.path) }
    }

    pub fn file_name(&self) -> &[u8] {
        self.path().to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
    }

    pub fn holds(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.base);
        self.segments().iter().any(|s| s.kind == PT_LOAD && offset.wrapping_sub(s.offset) < s.size)
    }

    /// What to take from an address to get its place in the file.
    pub fn base(&self) -> usize {
        self.base
    }

    /// The exported function whose code holds `address`.
    pub fn function_at(&self, address: usize) -> Option<&[u8]> {
        self.exports().find(|(code, _)| code.contains(&address)).map(|(_, name)| name())
    }

    /// Every exported name of the function that starts at `address`.
    pub fn names_of(&self, address: usize) -> impl Iterator<Item = &[u8]> {
        self.exports().filter(move |(code, _)| code.start == address).map(|(_, name)| name())
    }

    /// The address of what it defines and exports as `name`.
    pub fn export(&self, name: &[u8]) -> Option<usize> {
        let (symbols, strings) = (self.table(DT_SYMTAB)?, self.table(DT_STRTAB)?);
        self.candidates(name)?.find_map(|index| {
            // SAFETY: the hash table gave the index, and a name is an offset in the string table.
            let (symbol, found) = unsafe {
                let symbol = &*(symbols as *const Symbol).add(index);
                (symbol, CStr::from_ptr((strings + symbol.name as usize) as _))
            };
            let is_it = symbol.section != 0 && found.to_bytes() == name;
            is_it.then(|| self.base.wrapping_add(symbol.offset))
        })
    }

    /// The places in the symbol table that could be `name`'s.
    fn candidates(&self, name: &[u8]) -> Option<Range<usize>> {
        let Some(table) = self.table(DT_GNU_HASH) else { return Some(0..self.symbols()?) };
        // SAFETY: each index below follows the table's own header, as the loader's lookups do.
        let word = |i: usize| unsafe { *(table as *const u32).add(i) } as usize;
        let hash = name.iter().fold(5381u32, |sum, &c| sum.wrapping_mul(33).wrapping_add(c.into()));
        let (bucket_count, first_hashed, buckets) = (word(0), word(1), 4 + 2 * word(2));
        let first = word(buckets + (hash as usize).checked_rem(bucket_count)?);
        let chain = first.checked_sub(first_hashed).filter(|_| first != 0)?;
        let last = (chain..).find(|i| word(buckets + bucket_count + i) & 1 == 1)?;
        Some(first..first_hashed + last + 1)
    }

    /// Where each symbol lies, and a way to read its name.
    fn exports<'a>(&'a self) -> impl Iterator<Item = (Range<usize>, impl Fn() -> &'a [u8])> {
        let tables = self.table(DT_SYMTAB).zip(self.symbols()).zip(self.table(DT_STRTAB));
        tables.into_iter().flat_map(move |((table, count), strings)| {
            // SAFETY: the hash table covers exactly the symbol table.
            let symbols = unsafe { slice::from_raw_parts(table as *const Symbol, count) };
            symbols.iter().map(move |symbol| {
                let (start, name) = (self.base.wrapping_add(symbol.offset), symbol.name as usize);
                // SAFETY: a symbol's name is the offset of a C string in the string table.
                let name = move || unsafe { CStr::from_ptr((strings + name) as _) }.to_bytes();
                (start..start.wrapping_add(symbol.size), name)
            })
        })
    }

    fn segments(&self) -> &[Segment] {
        // SAFETY: the loader gave this pointer and count.
        unsafe { slice::from_raw_parts(self.segments, self.segment_count.into()) }
    }

    /// The address that the dynamic section gives for `tag`.
    fn table(&self, tag: usize) -> Option<usize> {
        let dynamic = self.segments().iter().find(|segment| segment.kind == PT_DYNAMIC)?;
        let start = self.base.wrapping_add(dynamic.offset) as *const [usize; 2];
        // SAFETY: the dynamic segment is loaded, and holds pairs of a tag and a value.
        let entries = unsafe { slice::from_raw_parts(start, dynamic.size / 16) };
        let [_, value] = *entries.iter().take_while(|e| e[0] != 0).find(|e| e[0] == tag)?;
        // glibc relocates these in place, unless the section is read-only.
        [value, self.base.wrapping_add(value)].into_iter().find(|&address| self.holds(address))
    }

    /// How many symbols there are, which only the hash tables tell.
    fn symbols(&self) -> Option<usize> {
        // SAFETY: each index below follows the table's own header, as the loader's lookups do.
        let word = |table: usize, i: usize| unsafe { *(table as *const u32).add(i) } as usize;
        if let Some(hash) = self.table(DT_HASH) {
            return Some(word(hash, 1));
        }
        let hash = self.table(DT_GNU_HASH)?;
        let (bucket_count, first_hashed) = (word(hash, 0), word(hash, 1));
        let buckets = 4 + 2 * word(hash, 2);
        let last_chain = (0..bucket_count).map(|i| word(hash, buckets + i)).max()?;
        // The low bit marks the end of a chain.
        let ends_chain = |i: &usize| word(hash, buckets + bucket_count + i) & 1 == 1;
        let last = (last_chain.checked_sub(first_hashed)?..).find(ends_chain)?;
        Some(first_hashed + last + 1)
    }
}
