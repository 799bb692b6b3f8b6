//! A process's shared mappings, which is how the drivers map all their memory.

use std::fs;
use std::path::Path;

use crate::trace::scene_log::Region;
use doorbell_decode::ring::is_doorbell_page;

pub struct Mapping {
    /// Named by its file's path.
    pub region: Region,
    pub inode: u64,
    /// In the file.
    pub offset: u64,
    is_write_only: bool,
}

/// Those of the process whose folder in /proc this is.
pub fn shared(folder: &Path) -> Vec<Mapping> {
    let mapping = |line: &str| {
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let permissions = fields.next().filter(|permissions| permissions.ends_with('s'))?;
        let (offset, inode) = (hex(fields.next()?)?, fields.nth(1)?.parse().ok()?);
        let name = fields.next()?.trim_start().trim_end_matches(" (deleted)").to_owned();
        let region =
            Region { name, start: hex(start)?, length: hex(end)?.checked_sub(hex(start)?)? };
        Some(Mapping { region, inode, offset, is_write_only: permissions == "-w-s" })
    };
    let maps = fs::read(folder.join("maps")).unwrap_or_default();
    String::from_utf8_lossy(&maps).lines().filter_map(mapping).collect()
}

/// Those of files in /dev, with neighbours of one file joined.
pub fn of_devices(mappings: &[Mapping]) -> Vec<Region> {
    let mut regions = Vec::from_iter(mappings.iter().filter_map(Mapping::of_device));
    regions.dedup_by(|next, last| {
        let joins = next.name == last.name && next.start == last.start + last.length;
        last.length += if joins { next.length } else { 0 };
        joins
    });
    regions
}

/// Where the registers that hold the doorbell are.
pub fn doorbell_pages(mappings: &[Mapping]) -> Vec<u64> {
    let pages = mappings.iter().filter(|it| it.is_write_only).filter_map(Mapping::of_device);
    let holds = |page: &Region| is_doorbell_page(&page.name, libc::PROT_WRITE as u32, page.length);
    pages.filter(holds).map(|page| page.start).collect()
}

impl Mapping {
    /// A container's nodes may lie under another root.
    fn of_device(&self) -> Option<Region> {
        let name = self.region.name[self.region.name.rfind("/dev/")?..].to_owned();
        Some(Region { name, ..self.region })
    }
}
