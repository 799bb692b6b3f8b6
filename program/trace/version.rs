//! The kernel driver's version, which decides the tables that apply.

use std::fs;

use doorbell_decode::hello;
use doorbell_decode::ioctl::{Driver, Ioctl};
use doorbell_decode::tables::Branch;

#[derive(Clone, Debug, Default)]
pub struct Version {
    text: Option<String>,
    branch: Option<Branch>,
    assumed: Option<Branch>,
    /// The newest branch, for a driver that is newer still, until something does not fit it.
    guessed: Option<Branch>,
    misfit: Option<String>,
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
            self.guessed = Branch::before(&text).filter(|_| self.misfit.is_none());
            self.text = Some(text);
        }
        if let Some(name) = self.guessed.and_then(|branch| Ioctl::misfit(node, request, branch)) {
            self.doubt(&format!("{name} has an argument of another size"));
        }
    }

    /// Gives up tables that were only guessed to fit. Any others stand.
    pub fn doubt(&mut self, why: &str) {
        if self.assumed.is_none() && self.guessed.take().is_some() {
            self.misfit = Some(why.to_owned());
        }
    }

    pub fn misfit(&self) -> Option<&str> {
        self.misfit.as_deref()
    }

    pub fn text(&self) -> Option<&str> {
        self.text.as_deref()
    }

    pub fn branch(&self) -> Option<Branch> {
        self.branch.or(self.assumed).or(self.guessed)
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
    misfit: Option<&str>,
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
        let newest = Branch::newest().number();
        notes.push(match (branch, misfit) {
            (Some(_), _) if branch == version.and_then(Branch::before) => format!(
                "Assumed: {driver} is newer than the tables, and is read with branch {newest}'s. A \
                 name may have changed since."
            ),
            (Some(branch), _) => {
                format!("As asked, {driver} is read with branch {}'s tables.", branch.number())
            }
            (None, Some(misfit)) => format!(
                "Branch {newest}'s tables do not fit {driver}: {misfit}. So its ioctls are shown \
                 raw. --assume-branch reads them with a branch's tables all the same."
            ),
            (None, None) => format!(
                "The tables were not checked against {driver}, so its ioctls are shown raw. \
                 --assume-branch reads them with another branch's."
            ),
        });
    }
    notes
}
