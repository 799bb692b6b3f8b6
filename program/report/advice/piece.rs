//! One piece of advice.

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    pub action: String,
    pub evidence: String,
    /// Whether the conclusion may be another on a GPU with a PCIe link than on one without.
    pub depends_on_link: bool,
}

impl Advice {
    pub fn of_the_link(action: impl Into<String>, evidence: String) -> Option<Self> {
        Some(Self { action: action.into(), evidence, depends_on_link: true })
    }

    pub fn of_the_driver(action: impl Into<String>, evidence: String) -> Option<Self> {
        Some(Self { action: action.into(), evidence, depends_on_link: false })
    }
}
