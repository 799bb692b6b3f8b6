//! Names a function in a loaded library.
//!
//! `dladdr` would do it, but it takes the lock that `dlopen` holds while initialisers run. We are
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
    _kind_and_section: u32,
    offset: usize,
    size: usize,
}

struct Search {
    address: usize,
    found: Option<Library>,
}

unsafe extern "C" {
    fn dl_iterate_phdr(
        visit: extern "C" fn(&Library, usize, &mut Search) -> c_int,
        search: *mut c_void,
    ) -> c_int;
}

impl Library {
    pub fn at(address: usize) -> Option<Self> {
        extern "C" fn visit(library: &Library, _: usize, search: &mut Search) -> c_int {
            // The base rules out most libraries, and spares a cache miss on each one's headers.
            let holds = library.base <= search.address && library.holds(search.address);
            search.found = holds.then_some(*library);
            c_int::from(search.found.is_some())
        }
        let mut search = Search { address, found: None };
        // SAFETY: `visit` gets the pointer back, and nothing else uses `search` meanwhile.
        unsafe { dl_iterate_phdr(visit, (&raw mut search).cast()) };
        search.found
    }

    /// The shim itself.
    pub fn own() -> Option<Self> {
        Self::at(Self::own as fn() -> _ as usize)
    }

    pub fn path(&self) -> &CStr {
        // SAFETY: the loader gives each library a C string, empty for the program itself.
        unsafe { CStr::from_ptr(self.path) }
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

    /// The address of the function that it exports as `name`.
    pub fn function_named(&self, name: &[u8]) -> Option<usize> {
        let defined = self.exports().find(|(code, found)| !code.is_empty() && found() == name);
        defined.map(|(code, _)| code.start)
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
