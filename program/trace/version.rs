//! The kernel driver's version, which decides the tables that apply.

use std::fs;

use doorbell_decode::hello;
use doorbell_decode::ioctl::Driver;
use doorbell_decode::tables::Branch;

#[derive(Clone, Debug, Default)]
pub struct Version {
    text: Option<String>,
    branch: Option<Branch>,
    assumed: Option<Branch>,
    asked_linux: bool,
}

impl Version {
    /// `assumed` is used where the driver's own branch is not a known one.
    pub fn assuming(assumed: Option<Branch>) -> Self {
        Self { assumed, ..Self::default() }
    }

    /// Takes note of an ioctl that has just passed. NVML's version check tells the version, but
    /// libcuda makes none. Linux is asked only now, because libcuda may have had to load the module.
    pub fn learn(&mut self, node: &str, request: u32, argument: &[u8]) {
        let mut found = hello::version(node, request, argument);
        if !self.asked_linux && Driver::of(node) == Driver::ResourceManager {
            self.asked_linux = true;
            found = found.or_else(loaded_version);
        }
        if let Some(text) = found {
            self.branch = Branch::of_version(&text);
            self.text = Some(text);
        }
    }

    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    pub fn branch(&self) -> Option<Branch> {
        self.branch.or(self.assumed)
    }
}

fn loaded_version() -> Option<String> {
    ["/sys/module/nvidia/version", "/proc/driver/nvidia/version"].into_iter().find_map(|path| {
        let text = fs::read_to_string(path).ok()?;
        text.lines()
            .next()?
            .split_whitespace()
            .find(|word| hello::is_version(word))
            .map(String::from)
    })
}

/// What a reader must know about how far these nodes' ioctls were decoded.
pub fn caveats<'a>(
    nodes: impl IntoIterator<Item = &'a str>,
    version: Option<&str>,
    branch: Option<Branch>,
) -> Vec<String> {
    let drivers: Vec<_> = nodes.into_iter().map(Driver::of).collect();
    let mut notes = Vec::new();
    if drivers.contains(&Driver::Dxg) {
        notes.push(
            "This is WSL2: libcuda reaches the Windows driver through /dev/dxg, which is not \
             decoded. Its ioctls are counted and shown raw."
                .to_owned(),
        );
    }
    if drivers.contains(&Driver::ResourceManager) && version.and_then(Branch::of_version).is_none()
    {
        let driver = version.map_or("this driver".to_owned(), |text| format!("driver {text}"));
        notes.push(match branch {
            Some(branch) => {
                format!("As asked, {driver} is read with branch {}'s tables.", branch.number())
            }
            None => format!(
                "The tables were not checked against {driver}, so its ioctls are shown raw. \
                 --assume-branch reads them with another branch's."
            ),
        });
    }
    notes
}
