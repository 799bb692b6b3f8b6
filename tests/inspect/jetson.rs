//! Jetsons, built from their device trees and from what their kernels are documented to show.

use doorbell_machine::text::machine_text;
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::folders::through_a_copy;

fn cells(numbers: &[u32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_be_bytes()).collect()
}

fn board(model: &str, soc: &str, release: &str) -> Root {
    let root = Root::empty();
    let base = "sys/firmware/devicetree/base";
    root.write(&format!("{base}/model"), format!("{model}\0"));
    root.write(&format!("{base}/compatible"), format!("nvidia,p0000\0nvidia,{soc}\0"));
    root.write("etc/nv_tegra_release", format!("# {release}, GCID: 1, BOARD: generic\n"));
    root
}

fn add_gpu(root: &Root, parent: &str, node: &str, address: u32) {
    let parent = format!("sys/firmware/devicetree/base/{parent}");
    for name in ["#address-cells", "#size-cells"] {
        root.write(&format!("{parent}{name}"), cells(&[2]));
    }
    let reg = [0, address, 0, 0x100_0000, 0, address + 0x100_0000, 0, 0x100_0000];
    root.write(&format!("{parent}{node}/reg"), cells(&reg));
    root.write(&format!("{parent}{node}/interrupts"), cells(&[0, 68, 4, 0, 67, 4]));
    root.write(&format!("{parent}{node}/interrupt-names"), "stall0\0nonstall\0");
}

fn tegra(root: &Root) -> Value {
    serde_json::to_value(through_a_copy(root).0.tegra).unwrap()
}

#[test]
fn orin() {
    let root = board("NVIDIA Jetson Orin NX", "tegra234", "R36 (release), REVISION: 4.3");
    add_gpu(&root, "bus@0/", "gpu@17000000", 0x1700_0000);
    root.device(&["0001:00:00.0"], "0x10de", "0x060400");
    root.link("sys/bus/platform/devices/17000000.gpu/driver", "../../drivers/gk20a");
    for (file, text) in [("in1_label", "VDD_IN"), ("in1_input", "5000"), ("curr1_input", "1200")]
        .into_iter()
        .chain([("in2_label", "NC"), ("in3_label", "VDD_SOC"), ("in7_label", "sum of shunts")])
    {
        root.write(&format!("sys/bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon3/{file}"), text);
    }
    root.write_all(&[
        ("sys/firmware/devicetree/base/bus@0/gpu@17000000/compatible", "nvidia,ga10b\0"),
        ("sys/firmware/devicetree/base/serial-number", "SERIAL#1\0"),
        ("sys/class/iommu/smmu.0x0000000008000000/x", ""),
        ("sys/class/devfreq/17000000.gpu/cur_freq", "306000000"),
        ("sys/class/devfreq/17000000.gpu/max_freq", "918000000"),
        ("sys/class/devfreq/15340000.vic/cur_freq", "115200000"),
        (
            "proc/interrupts",
            " CPU0\n200: 7 GICv3 100 Level gk20a_stall\n201: 9 GICv3 1 Level i2c\n",
        ),
        ("var/lib/nvpmodel/status", "pmode:0002 fmode:quiet"),
        ("etc/nvpmodel.conf", "# < POWER_MODEL ID=2 NAME=old >\n< POWER_MODEL ID=2 NAME=15W >\n"),
        ("dev/nvgpu/igpu0/ctrl", ""),
        ("dev/nvhost-gpu", ""),
    ]);
    let expected = json!({
        "soc": "tegra234", "family": "Orin", "board": "NVIDIA Jetson Orin NX", "l4t": "36.4.3",
        "gpu": {
            "device": "17000000.gpu", "driver": "gk20a", "compatible": "nvidia,ga10b",
            "registers": [{"address": 0x1700_0000, "size": 16 * MIB}, {"address": 0x1800_0000, "size": 16 * MIB}],
            "wires": [{"name": "stall0", "spi": 68}, {"name": "nonstall", "spi": 67}],
            "interrupts": [{"irq": 200, "name": "gk20a_stall", "count": 7}],
            "behind_smmu": false, "iommu_group": null, "iommu_mode": null,
        },
        "rails": [{"name": "VDD_IN", "watts": 6.0}, {"name": "VDD_SOC", "watts": null}],
        "power_mode": {"id": 2, "name": "15W"},
        "clocks": [{"name": "17000000.gpu", "now_mhz": 306.0, "max_mhz": 918.0}],
    });
    assert_eq!(tegra(&root), expected);

    let machine = root.machine();
    let (text, diagnosis) = (machine_text(&machine), unmeasured(&machine));
    for words in
        ["16 MiB at 0x17000000", "smmu.0x", "nvhost-gpu, nvgpu/igpu0/ctrl", "VDD_IN: 6.00 W"]
    {
        assert!(text.contains(words), "{words} in {text}");
    }
    assert!(machine.gpus.is_empty() && !text.contains("No GPU"));
    assert_eq!((findings(&diagnosis), facts(&diagnosis)), (vec![], vec!["integrated"]));
}

#[test]
fn nano() {
    let root = board("NVIDIA Jetson Nano", "tegra210", "R32 (release), REVISION: 7.6");
    add_gpu(&root, "", "gpu", 0x5700_0000);
    root.link("sys/bus/platform/devices/57000000.gpu/iommu_group", "../../kernel/iommu_groups/5");
    let sensor = "sys/bus/i2c/drivers/ina3221x/6-0040/iio:device0";
    root.write(&format!("{sensor}/rail_name_1"), "POM_5V_GPU\n");
    root.write(&format!("{sensor}/in_power1_input"), "250\n");
    let found = tegra(&root);
    assert_eq!(found["l4t"], "32.7.6");
    assert_eq!(found["gpu"]["registers"][0]["address"], 0x5700_0000);
    assert_eq!(
        (&found["gpu"]["behind_smmu"], &found["gpu"]["iommu_group"]),
        (&json!(true), &json!(5))
    );
    assert_eq!(found["rails"], json!([{"name": "POM_5V_GPU", "watts": 0.25}]));
}

#[test]
fn thor_has_a_pci_gpu_whose_link_does_not_matter() {
    let root = board("NVIDIA Jetson AGX Thor", "tegra264", "R38 (release), REVISION: 2.0");
    root.device(&[GPU], "0x10de", "0x030200").link_of(GPU, "2.5", 1, "2.5", 16).bind("nvidia");
    root.write("sys/bus/i2c/drivers/ina238/2-0044/hwmon/hwmon5/power1_input", "24500000");
    let found = tegra(&root);
    assert_eq!((&found["gpu"], &found["rails"][0]["watts"]), (&json!(null), &json!(24.5)));
    assert_eq!(root.machine().gpus.len(), 1);
    assert_eq!(findings(&unmeasured(&root.machine())), [""; 0]);
}

#[test]
fn another_arm_board_is_no_jetson() {
    let root = Root::empty();
    root.write("proc/device-tree/compatible", "raspberrypi,4-model-b\0brcm,bcm2711\0");
    assert_eq!(root.machine().tegra, None);
    root.write("proc/device-tree/compatible", "nvidia,p2972\0nvidia,tegra194\0");
    assert_eq!(root.machine().tegra.unwrap().family.as_deref(), Some("Xavier"));
}
