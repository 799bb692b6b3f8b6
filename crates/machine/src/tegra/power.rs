//! A Jetson's power monitors, power mode and clocks.

use serde::{Deserialize, Serialize};

use crate::tree::Tree;

const MONITORS: &str = "sys/bus/i2c/drivers";

/// One supply that the board measures. Some rails include others, so they do not add up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rail {
    pub name: String,
    /// `None` where reading it takes root.
    pub watts: Option<f64>,
}

/// The mode that `nvpmodel` last set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PowerMode {
    pub id: u32,
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clock {
    pub name: String,
    pub now_mhz: Option<f64>,
    /// The most that the power mode allows.
    pub max_mhz: Option<f64>,
}

/// Reads every rail once. Bus and sensor numbers differ by board, so all are looked through.
pub fn rails(tree: &Tree) -> Vec<Rail> {
    let mut rails = Vec::new();
    let number = |path: String| tree.number::<i32>(&path).map(f64::from);
    let mut add = |name: Option<String>, watts: Option<f64>| {
        rails.extend(name.filter(|name| name != "NC").map(|name| Rail { name, watts }));
    };
    // JetPack 4 gives milliwatts.
    for chip in chips(tree, "ina3221x") {
        for sensor in tree.paths(&chip, |name| name.starts_with("iio:device")) {
            for n in 0..3 {
                let milliwatts = number(format!("{sensor}/in_power{n}_input"));
                add(tree.text(&format!("{sensor}/rail_name_{n}")), milliwatts.map(|mw| mw / 1e3));
            }
        }
    }
    // Later ones give millivolts and milliamperes. Channels above 3 are shunts and sums.
    for sensor in hwmon_sensors(tree, "ina3221") {
        for n in 1..=3 {
            let millivolts = number(format!("{sensor}/in{n}_input"));
            let milliamperes = number(format!("{sensor}/curr{n}_input"));
            let watts = millivolts.zip(milliamperes).map(|(mv, ma)| mv * ma / 1e6);
            add(tree.text(&format!("{sensor}/in{n}_label")), watts);
        }
    }
    // Thor's total, in hwmon's usual microwatts.
    for sensor in hwmon_sensors(tree, "ina238") {
        let name = tree.text(&format!("{sensor}/label")).unwrap_or_else(|| "ina238".into());
        add(Some(name), number(format!("{sensor}/power1_input")).map(|uw| uw / 1e6));
    }
    rails
}

/// A chip's folder is named for its bus and address: `1-0040`.
fn chips(tree: &Tree, driver: &str) -> Vec<String> {
    tree.paths(&format!("{MONITORS}/{driver}"), |name| {
        name.starts_with(|c: char| c.is_ascii_digit())
    })
}

fn hwmon_sensors(tree: &Tree, driver: &str) -> Vec<String> {
    let sensors = |chip: &String| tree.paths(&format!("{chip}/hwmon"), |n| n.starts_with("hwmon"));
    chips(tree, driver).iter().flat_map(sensors).collect()
}

/// The status file says `pmode:0002`, and the settings say `< POWER_MODEL ID=2 NAME=MAXN_SUPER >`.
pub fn mode(tree: &Tree) -> Option<PowerMode> {
    let status = tree.text("var/lib/nvpmodel/status")?;
    let id = word_after(&status, "pmode:")?.parse().ok()?;
    let is_mode = |line: &str| line.trim_start_matches(['<', ' ']).starts_with("POWER_MODEL");
    let modes = tree.lines("etc/nvpmodel.conf", is_mode).unwrap_or_default();
    let line =
        modes.lines().find(|line| word_after(line, "ID=").and_then(|n| n.parse().ok()) == Some(id));
    Some(PowerMode { id, name: line.and_then(|line| word_after(line, "NAME=")).map(str::to_owned) })
}

fn word_after<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split_whitespace().find_map(|word| word.strip_prefix(key))
}

/// The GPU's and the memory controller's clocks where devfreq has them, and the first CPU's.
pub fn clocks(tree: &Tree) -> Vec<Clock> {
    const DEVFREQ: &str = "sys/class/devfreq";
    const CPU: &str = "sys/devices/system/cpu/cpu0/cpufreq";
    let mhz = |path: String, per_mhz: f64| Some(tree.number::<u64>(&path)? as f64 / per_mhz);
    let wanted =
        |name: &str| super::GPU_NAMES.iter().chain(&["bwmgr", "emc"]).any(|n| name.contains(n));
    let mut clocks = Vec::new();
    for name in tree.list(DEVFREQ, wanted).unwrap_or_default() {
        let [now_mhz, max_mhz] =
            ["cur", "max"].map(|f| mhz(format!("{DEVFREQ}/{name}/{f}_freq"), 1e6));
        clocks.push(Clock { name, now_mhz, max_mhz });
    }
    let [now_mhz, max_mhz] = ["cur", "max"].map(|f| mhz(format!("{CPU}/scaling_{f}_freq"), 1e3));
    clocks.extend(now_mhz.map(|_| Clock { name: "cpu0".into(), now_mhz, max_mhz }));
    clocks
}
