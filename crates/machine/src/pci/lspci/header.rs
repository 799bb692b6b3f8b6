//! A device's first line, in each of its spellings:
//!
//! ```text
//! 01:00.0 VGA compatible controller: NVIDIA Corporation GP106 [GeForce GTX 1060 6GB] (rev a1)
//! 0000:01:00.0 3D controller [0302]: NVIDIA Corporation Device [10de:2330] (rev a1)
//! 01:00.0 0300: 10de:1c03 (rev a1)
//! 01:00.0 Class 0300: Device 10de:1c03
//! ```

use crate::pci::address::hex;
use crate::pci::names::vendor_named;
use crate::pci::{Address, Function, Id};

/// The classes that matter here, and enough others that any machine's listing has one.
const CLASSES: [(&str, u16); 20] = [
    ("VGA compatible controller", 0x0300),
    ("XGA compatible controller", 0x0301),
    ("3D controller", 0x0302),
    ("Display controller", 0x0380),
    ("Processing accelerators", 0x1200),
    ("PCI bridge", 0x0604),
    ("Host bridge", 0x0600),
    ("ISA bridge", 0x0601),
    ("Bridge", 0x0680),
    ("Audio device", 0x0403),
    ("Ethernet controller", 0x0200),
    ("Network controller", 0x0280),
    ("Infiniband controller", 0x0207),
    ("Non-Volatile memory controller", 0x0108),
    ("SATA controller", 0x0106),
    ("SCSI storage controller", 0x0100),
    ("Mass storage controller", 0x0180),
    ("USB controller", 0x0c03),
    ("SMBus", 0x0c05),
    ("System peripheral", 0x0880),
];

pub struct Header {
    pub function: Function,
    /// Its class is one of `lspci`'s, so this is no other log's line that starts with a time.
    pub is_certain: bool,
}

impl Header {
    /// The header in `line`. Where other words come before it, only a certain one counts.
    pub fn find(line: &str) -> Option<Self> {
        let mut rest = line;
        loop {
            let (word, after) = rest.split_once(' ')?;
            // `lspci -PP` writes the whole path: 00:01.0/01:00.0.
            let address = word.rsplit(['/', '"', '\'', '(']).next()?.parse().ok();
            if let Some(mut header) = address.and_then(|address| Self::parse(address, after)) {
                let before = &line[..line.len() - rest.len()];
                if header.is_certain || before.is_empty() {
                    header.function.iommu_group = group_in(before);
                    return Some(header);
                }
            }
            rest = after;
        }
    }

    fn parse(address: Address, text: &str) -> Option<Self> {
        const LONGEST_CLASS: usize = 64;
        let colon = text.bytes().take(LONGEST_CLASS).position(|byte| byte == b':')?;
        let (class, description) = (&text[..colon], text[colon..].strip_prefix(": ")?);
        let mut function = Function::at(address);
        function.class = parse_class(class);
        let (description, revision) = description.split_once(" (rev ").unwrap_or((description, ""));
        let description = description.split(" (prog-if ").next()?;
        function.revision = revision.split_once(')').and_then(|(digits, _)| hex(digits));
        if function.revision == Some(0xff) {
            (function.revision, function.responding) = (None, Some(false));
        }
        (function.name, function.vendor, function.device) = identify(description);
        let is_certain = function.class.is_some();
        // Someone's `01:00.0 is my card: it is slow` must not rename the card.
        function.name.take_if(|_| !is_certain && function.vendor.is_none());
        Some(Self { function, is_certain })
    }
}

fn parse_class(text: &str) -> Option<Id> {
    let named = CLASSES.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    let number = match text.strip_suffix(']') {
        Some(text) => text.rsplit('[').next()?,
        None => text.strip_prefix("Class ").unwrap_or(text),
    };
    named.map(|&(_, class)| Id(class)).or(number.parse().ok())
}

/// The name, vendor and device in a header's or a `Subsystem:` line's description.
pub fn identify(description: &str) -> (Option<String>, Option<Id>, Option<Id>) {
    let pair = |word: &str| {
        let (vendor, device) = word.trim_matches(['[', ']']).split_once(':')?;
        Some((vendor.parse::<Id>().ok()?, device.parse::<Id>().ok()?))
    };
    let words: Vec<_> = description.split(' ').collect();
    let numbered = words.iter().enumerate().rev().find_map(|(at, word)| Some((at, pair(word)?)));
    let (name, vendor, device) = match (numbered, &words[..]) {
        (Some((at, (vendor, device))), _) => (words[..at].join(" "), Some(vendor), Some(device)),
        // A device that lspci's list of names lacks.
        (None, [.., "Device" | "device", device]) => {
            (description.into(), None, device.parse().ok())
        }
        (None, _) => (description.into(), None, None),
    };
    let vendor = vendor.or_else(|| vendor_named(&name));
    let is_name = !matches!(name.as_str(), "" | "Device" | "Unknown device");
    let known = |id: Option<Id>| id.filter(|&id| id != Id(0xffff));
    (is_name.then_some(name), known(vendor), known(device))
}

/// A well-known script for pass-through writes `IOMMU Group 14` before each header.
fn group_in(before: &str) -> Option<u32> {
    before.to_lowercase().strip_prefix("iommu group ")?.trim_matches([' ', ':']).parse().ok()
}
