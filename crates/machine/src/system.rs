//! What surrounds the GPUs: kernel, hypervisor, container, NUMA nodes, huge pages and the driver.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::tree::{Tree, field};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct System {
    pub kernel: Option<String>,
    pub virtual_machine: Option<bool>,
    pub hypervisor: Option<String>,
    pub wsl: Option<bool>,
    pub container: Option<bool>,
    /// The CPUs and the NUMA nodes that this process may use, as the kernel lists them: `0-3,8`.
    pub allowed_cpus: Option<String>,
    pub allowed_nodes: Option<String>,
    /// The tightest CPU quota of this process's cgroups, in CPUs.
    pub cpu_quota: Option<f64>,
    pub numa_nodes: Option<usize>,
    /// The IOMMUs that the kernel drives.
    pub iommus: Option<Vec<String>>,
    pub huge_pages: HugePages,
    /// The version of NVIDIA's kernel module.
    pub nvidia_driver: Option<String>,
    /// The versions of libcuda that lie in the usual folders.
    pub libcuda_versions: Vec<String>,
    /// The entries in /dev through which CUDA reaches a GPU.
    pub device_nodes: Option<Vec<String>>,
    /// CUDA_VISIBLE_DEVICES, if it is set. A UUID is cut to `GPU-…` or `MIG-…`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cuda_visible_devices: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HugePages {
    /// `always`, `madvise` or `never`.
    pub transparent: Option<String>,
    pub size: Option<u64>,
    pub reserved: Option<u64>,
    pub free: Option<u64>,
}

const LIBRARY_FOLDERS: [&str; 6] = [
    "usr/lib/x86_64-linux-gnu",
    "usr/lib/x86_64-linux-gnu/nvidia/current",
    "usr/lib/aarch64-linux-gnu",
    "usr/lib64",
    "usr/lib",
    "usr/local/nvidia/lib64",
];

impl System {
    pub fn is_guest(&self) -> bool {
        self.virtual_machine == Some(true)
    }

    pub(super) fn read(tree: &Tree) -> Self {
        let kernel = tree.text("proc/sys/kernel/osrelease").or_else(|| {
            let banner = tree.excerpt("proc/version", |text| first_words(text, 3))?;
            banner.split(' ').nth(2).map(str::to_owned)
        });
        let status = tree.lines("proc/self/status", |line| line.contains("_allowed_list:"));
        let allowed = |key| Some(field(status.as_ref()?, key)?.to_owned());
        let groups = tree.text("proc/self/cgroup");
        let hypervisor = hypervisor(tree);
        let is_node = |name: &str| name.strip_prefix("node").is_some_and(is_number);
        Self {
            virtual_machine: hypervisor.as_ref().map(|_| true).or(cpu_reports_hypervisor(tree)),
            hypervisor,
            wsl: kernel.as_ref().map(|release| release.to_lowercase().contains("microsoft")),
            kernel,
            container: in_container(tree, groups.as_deref()),
            allowed_cpus: allowed("Cpus_allowed_list:"),
            allowed_nodes: allowed("Mems_allowed_list:"),
            cpu_quota: cpu_quota(tree, groups.as_deref().unwrap_or("0::/")),
            numa_nodes: tree.list("sys/devices/system/node", is_node).map(|nodes| nodes.len()),
            iommus: tree.list("sys/class/iommu", |_| true),
            huge_pages: huge_pages(tree),
            nvidia_driver: nvidia_driver(tree),
            libcuda_versions: libcuda_versions(tree),
            device_nodes: device_nodes(tree),
            cuda_visible_devices: cuda_visible_devices(tree),
        }
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn first_words(text: &str, count: usize) -> String {
    text.split_whitespace().take(count).collect::<Vec<_>>().join(" ")
}

/// The first word of `text` that has the shape of a driver's version, such as `580.178.04`.
pub(super) fn driver_version_in(text: &str) -> Option<&str> {
    text.split_whitespace().find(|word| word.contains('.') && word.split('.').all(is_number))
}

/// The driver version in a library's file name. Tegra's `libcuda.so.1.1` carries none.
pub fn libcuda_version(path: &Path) -> Option<&str> {
    let version = path.file_name()?.to_str()?.strip_prefix("libcuda.so.")?;
    driver_version_in(version).filter(|version| !version.starts_with("1."))
}

fn libcuda_versions(tree: &Tree) -> Vec<String> {
    let version = |name: &str| libcuda_version(name.as_ref()).map(str::to_owned);
    let mut versions: Vec<_> = LIBRARY_FOLDERS
        .iter()
        .flat_map(|folder| tree.paths(folder, |name| version(name).is_some()))
        .filter_map(|path| version(&path))
        .collect();
    versions.sort();
    versions.dedup();
    versions
}

fn nvidia_driver(tree: &Tree) -> Option<String> {
    // The rest of the banner names the machine that built the module.
    let banner = tree.excerpt("proc/driver/nvidia/version", |text| {
        let version = field(text, "NVRM version:").and_then(driver_version_in);
        version.map(|version| format!("NVRM version: {version}\n")).unwrap_or_default()
    });
    let version = banner.as_deref().and_then(driver_version_in).map(str::to_owned);
    version.or_else(|| tree.text("sys/module/nvidia/version"))
}

fn device_nodes(tree: &Tree) -> Option<Vec<String>> {
    let prefixes = ["nvidia", "nvhost", "nvmap", "host1x", "dxg"];
    let mut nodes = tree.list("dev", |name| prefixes.iter().any(|p| name.starts_with(p)))?;
    for gpu in tree.paths("dev/nvgpu", |_| true) {
        nodes.extend(tree.paths(&gpu, |_| true).iter().map(|path| path.replacen("dev/", "", 1)));
    }
    Some(nodes)
}

/// A saved copy keeps nothing else of the environment, and no UUID.
fn cuda_visible_devices(tree: &Tree) -> Option<String> {
    const KEY: &str = "CUDA_VISIBLE_DEVICES=";
    fn without_uuid(entry: &str) -> &str {
        let named = ["GPU-…", "MIG-…"].into_iter().find(|short| entry.contains(&short[..4]));
        named.unwrap_or(entry)
    }
    let kept = tree.excerpt("proc/self/environ", |all| {
        let value = all.split('\0').find_map(|variable| variable.strip_prefix(KEY));
        let entries = value.map(|value| value.split(',').map(without_uuid).collect::<Vec<_>>());
        entries.map(|entries| format!("{KEY}{}", entries.join(","))).unwrap_or_default()
    })?;
    kept.strip_prefix(KEY).map(str::to_owned)
}

/// x86 CPUs have a flag for it. Others do not say.
fn cpu_reports_hypervisor(tree: &Tree) -> Option<bool> {
    let flags = tree.excerpt("proc/cpuinfo", |text| {
        field(text, "flags").map(|flags| format!("flags\t{flags}\n")).unwrap_or_default()
    })?;
    (!flags.is_empty()).then(|| flags.split_whitespace().any(|flag| flag == "hypervisor"))
}

fn hypervisor(tree: &Tree) -> Option<String> {
    const SIGNS: [(&str, &str); 7] = [
        ("QEMU", "QEMU"),
        ("KVM", "KVM"),
        ("VMware", "VMware"),
        ("VirtualBox", "VirtualBox"),
        ("HVM domU", "Xen"),
        ("Virtual Machine", "Hyper-V"),
        ("Cloud Hypervisor", "Cloud Hypervisor"),
    ];
    let firmware = |file| tree.text(&format!("sys/class/dmi/id/{file}")).unwrap_or_default();
    let maker = format!("{} {}", firmware("sys_vendor"), firmware("product_name"));
    let named = SIGNS.iter().find(|(sign, _)| maker.contains(sign));
    named.map(|&(_, name)| name.to_owned()).or_else(|| tree.text("sys/hypervisor/type"))
}

fn in_container(tree: &Tree, groups: Option<&str>) -> Option<bool> {
    let markers = [".dockerenv", "run/.containerenv", "run/systemd/container", ".singularity.d"];
    let runtimes = ["/docker/", "/docker-", "kubepods", "/lxc/", "/lxc.payload", "libpod-"];
    let root_mount = tree.excerpt("proc/self/mounts", |text| {
        let root = text.lines().rfind(|line| line.split(' ').nth(1) == Some("/"));
        root.filter(|line| line.starts_with("overlay "))
            .map_or(String::new(), |l| first_words(l, 3))
    });
    let found = markers.iter().any(|marker| tree.exists(marker))
        || groups.is_some_and(|groups| runtimes.iter().any(|runtime| groups.contains(runtime)))
        || root_mount.is_some_and(|mount| !mount.is_empty());
    (found || groups.is_some()).then_some(found)
}

/// `groups` is /proc/self/cgroup. A quota on any ancestor counts too.
fn cpu_quota(tree: &Tree, groups: &str) -> Option<f64> {
    let mut quotas = Vec::new();
    for line in groups.lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let is_v1 = controllers.split(',').any(|controller| controller == "cpu");
        if group.contains("..") || !(is_v1 || controllers.is_empty()) {
            continue;
        }
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let quota = if is_v1 { quota_v1 } else { quota_v2 };
            quotas.extend(quota(tree, group).map(|(time, period)| time as f64 / period as f64));
        }
    }
    quotas.into_iter().filter(|quota| quota.is_finite()).reduce(f64::min)
}

/// With no quota, the time is -1.
fn quota_v1(tree: &Tree, group: &Path) -> Option<(u64, u64)> {
    let number =
        |file| tree.number(Path::new("sys/fs/cgroup/cpu").join(group).join(file).to_str()?);
    Some((number("cpu.cfs_quota_us")?, number("cpu.cfs_period_us")?))
}

/// With no quota, the time is `max`.
fn quota_v2(tree: &Tree, group: &Path) -> Option<(u64, u64)> {
    let text = tree.text(Path::new("sys/fs/cgroup").join(group).join("cpu.max").to_str()?)?;
    let (time, period) = text.split_once(' ')?;
    Some((time.parse().ok()?, period.parse().ok()?))
}

fn huge_pages(tree: &Tree) -> HugePages {
    let info = tree.lines("proc/meminfo", |line| line.starts_with("Huge")).unwrap_or_default();
    let number = |key| field(&info, key)?.split(' ').next()?.parse::<u64>().ok();
    // The setting in force stands in brackets: `always [madvise] never`.
    let choices = tree.text("sys/kernel/mm/transparent_hugepage/enabled").unwrap_or_default();
    HugePages {
        transparent: choices.split(['[', ']']).nth(1).map(str::to_owned),
        size: number("Hugepagesize:").and_then(|kib| kib.checked_mul(1024)),
        reserved: number("HugePages_Total:"),
        free: number("HugePages_Free:"),
    }
}
