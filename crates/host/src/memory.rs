//! Host memory: how much is left, and fresh pages of a chosen size.

use std::{fs, io, ops::Deref, ops::DerefMut, path::Path};

use memmap2::{Advice, MmapMut};
use nix::unistd::{SysconfVar, sysconf};

/// The size of an ordinary page.
pub fn page_size() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |size| size as usize)
}

/// The bytes that this process can still take: MemAvailable, or less under a cgroup's limit.
pub fn available_memory() -> Option<u64> {
    available_under(Path::new("/"))
}

fn available_under(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).ok();
    let mut left = field(&read("proc/meminfo".as_ref())?, "MemAvailable:")? * 1024;
    for line in read("proc/self/cgroup".as_ref()).unwrap_or_default().lines() {
        let (mount, limit, usage, prefix, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..]
        {
            [_, "", group] => ("", "memory.max", "memory.current", "", group),
            [_, "memory", group] => {
                ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_", group)
            }
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let folder = Path::new("sys/fs/cgroup").join(mount).join(group);
            let number = |file: &str, key: &str| field(&read(&folder.join(file))?, key);
            if let (Some(limit), Some(usage)) = (number(limit, ""), number(usage, "")) {
                // The kernel drops the page cache before it refuses memory, however often that has
                // been read, and the dentries and inodes with it. tmpfs is on neither list.
                let reclaimable: u64 = ["inactive_file", "active_file", "slab_reclaimable"]
                    .into_iter()
                    .filter_map(|key| number("memory.stat", &format!("{prefix}{key} ")))
                    .sum();
                left = left.min(limit.saturating_sub(usage.saturating_sub(reclaimable)));
            }
        }
    }
    Some(left)
}

/// The number after `key` at the start of a line.
fn field(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

/// Anonymous memory, aligned for huge pages, that a forked child does not inherit.
#[derive(Debug)]
pub struct Pages {
    map: MmapMut,
    start: usize,
    len: usize,
}

/// Maps `len` untouched bytes, asking for transparent huge pages or for none. The kernel may give
/// ordinary pages all the same: [`huge_page_share`] tells.
pub fn anonymous_pages(len: usize, huge: bool) -> io::Result<Pages> {
    // A huge page is what one page of 8-byte table entries maps.
    let align = page_size() / 8 * page_size();
    let map = MmapMut::map_anon(len.checked_add(align).ok_or(io::ErrorKind::OutOfMemory)?)?;
    // Both are hints, which some kernels and emulators refuse.
    let _ = map.advise(Advice::DontFork);
    let _ = map.advise(if huge { Advice::HugePage } else { Advice::NoHugePage });
    Ok(Pages { start: map.as_ptr().align_offset(align), map, len })
}

impl Deref for Pages {
    type Target = [u8];
    fn deref(&self) -> &[u8] {
        &self.map[self.start..][..self.len]
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.start..][..self.len]
    }
}

/// Whether a line of /proc/self/maps, or a heading of smaps, is that of `address`.
fn maps_line_holds(line: &str, address: usize) -> bool {
    let bounds = line.split(' ').next().and_then(|range| range.split_once('-'));
    let number = |text| usize::from_str_radix(text, 16).ok();
    bounds
        .and_then(|(start, end)| Some(number(start)?..number(end)?))
        .is_some_and(|range| range.contains(&address))
}

/// The share of the resident memory in `memory`'s mapping that is in huge pages.
pub fn huge_page_share(memory: &[u8]) -> Option<f64> {
    let smaps = fs::read_to_string("/proc/self/smaps").ok()?;
    let entry = &smaps[smaps
        .find(smaps.lines().find(|line| maps_line_holds(line, memory.as_ptr().addr()))?)?..];
    Some(field(entry, "AnonHugePages:")? as f64 / field(entry, "Rss:")?.max(1) as f64)
}

/// The share of a mapping that is in memory, which for a file is the page cache.
pub fn resident_share(mapping: &[u8]) -> io::Result<f64> {
    // qemu answers in its host's pages, which may be smaller.
    let mut pages = vec![0u8; mapping.len().div_ceil(4096)];
    let start = mapping.as_ptr().cast_mut().cast();
    // SAFETY: the list has a byte for each page of the mapping.
    if unsafe { libc::mincore(start, mapping.len(), pages.as_mut_ptr()) } != 0 {
        return Err(io::Error::last_os_error());
    }
    pages.truncate(mapping.len().div_ceil(page_size()));
    Ok(pages.iter().filter(|&&page| page & 1 == 1).count() as f64 / pages.len() as f64)
}

/// The file that the code at `address` was loaded from.
pub fn path_of_code(address: usize) -> Option<std::path::PathBuf> {
    let maps = fs::read_to_string("/proc/self/maps").ok()?;
    let line = maps.lines().find(|line| maps_line_holds(line, address))?;
    Some(line[line.find('/')?..].into())
}

/// The NUMA node that holds `byte`.
pub fn memory_node(byte: &u8) -> Option<u32> {
    // MPOL_F_NODE | MPOL_F_ADDR, from get_mempolicy(2).
    const NODE_OF_ADDRESS: libc::c_ulong = 1 | 2;
    let mut node: libc::c_int = -1;
    // SAFETY: the kernel writes only `node`, as no node mask is asked for.
    let status = unsafe {
        libc::syscall(
            libc::SYS_get_mempolicy,
            &raw mut node,
            0usize,
            0usize,
            &raw const *byte,
            NODE_OF_ADDRESS,
        )
    };
    node.try_into().ok().filter(|_| status == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_cgroup_limits_what_is_available() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        };
        write("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable: 8000 kB\n");
        assert_eq!(available_under(root.path()), Some(8000 * 1024));
        write("proc/self/cgroup", "0::/a/b\n");
        write("sys/fs/cgroup/a/b/memory.max", "max\n");
        write("sys/fs/cgroup/a/b/memory.current", "100\n");
        write("sys/fs/cgroup/a/memory.max", "5000\n");
        write("sys/fs/cgroup/a/memory.current", "3000\n");
        write("sys/fs/cgroup/a/memory.stat", "anon 2000\ninactive_file 1000\n");
        assert_eq!(available_under(root.path()), Some(3000));

        // A file that has been read twice is on the active list.
        let stat = "anon 400\nfile 2500\nshmem 500\ninactive_file 200\nactive_file 1800\n\
                    slab_reclaimable 100\n";
        write("sys/fs/cgroup/a/memory.stat", stat);
        assert_eq!(available_under(root.path()), Some(4100));

        write("proc/self/cgroup", "4:memory:/old\n");
        write("sys/fs/cgroup/memory/old/memory.limit_in_bytes", "5000\n");
        write("sys/fs/cgroup/memory/old/memory.usage_in_bytes", "4000\n");
        let stat = "active_file 1\ntotal_inactive_file 500\ntotal_active_file 3000\n";
        write("sys/fs/cgroup/memory/old/memory.stat", stat);
        assert_eq!(available_under(root.path()), Some(4500));
    }
}
