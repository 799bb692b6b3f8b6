//! The GPU's lines in /proc/interrupts.

/// How many interrupts all NVIDIA GPUs have raised since boot, for every process. `None` where
/// /proc/interrupts does not show them, as in WSL2 and most sandboxes.
pub fn gpu_interrupts() -> Option<u64> {
    count(&std::fs::read_to_string("/proc/interrupts").ok()?)
}

fn count(table: &str) -> Option<u64> {
    let mut lines = table.lines();
    let cpus = lines.next()?.split_whitespace().count();
    lines
        .filter(|line| line.split([' ', ',']).any(|w| w == "nvidia" || w.starts_with("gk20a")))
        .map(|line| line.split_whitespace().skip(1).take(cpus).flat_map(str::parse::<u64>).sum())
        .reduce(|a: u64, b| a + b)
}

#[cfg(test)]
mod tests {
    use super::count;

    #[test]
    fn sums_the_gpu_lines_only() {
        let table = "  CPU0 CPU1\n 9: 5 5 IO-APIC 9-fasteoi acpi\n\
                     30: 1 2 PCI-MSIX 0-edge nvidia\n31: 10 20 GICv3 100 Level gk20a_stall\n\
                     32: 7 7 PCI-MSI 0-edge nvidia-nvswitch\n";
        assert_eq!(count(table), Some(33));
        assert_eq!(count("  CPU0\n 9: 5 IO-APIC acpi\n"), None);
    }
}
