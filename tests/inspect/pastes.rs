//! What happens to `lspci`'s output on its way into a bug report.

use crate::fixtures::*;

pub fn manglings(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let each = |change: &dyn Fn(&str) -> String| text.lines().map(change).collect::<String>();
    let utf16 = |unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
    };
    let texts = [
        ("tabs to spaces", text.replace('\t', "        ")),
        ("tabs lost", text.replace('\t', "")),
        ("no-break spaces", text.replace([' ', '\t'], "\u{a0}")),
        ("blank lines lost", text.replace("\n\n", "\n")),
        ("double spaced", text.replace('\n', "\n\n").replace('\t', "")),
        ("CRLF", text.replace('\n', "\r\n")),
        ("CR CRLF", text.replace('\n', "\r\r\n")),
        ("CR", text.replace('\n', "\r")),
        ("byte-order mark", format!("\u{feff}{text}")),
        ("no last newline", text.trim_end().to_owned()),
        ("prompt", format!("me@box:~$ sudo lspci -vvnn\n{text}me@box:~$ ")),
        (
            "stderr",
            text.replace("\tKernel d", "lspci: Unable to load libkmod resources\n\tKernel d"),
        ),
        (
            "post",
            format!("# Slow\n\nAt 12:10.5 I ran: this\n```text\n{text}```\nLnkSta: Speed 5GT/s?"),
        ),
        ("fence on the text's lines", format!("```{}```\nThanks", text.trim_end())),
        ("forum tags", format!("[code]{}[/code] Thanks", text.trim_end())),
        ("HTML", format!("<pre>{}</pre>", text.replace('<', "&lt;").replace('>', "&gt;"))),
        ("Markdown escapes", text.replace('[', "\\[").replace(']', "\\]").replace('_', "\\_")),
        ("colours", text.replace("NVIDIA", "\x1b[01;31m\x1b[KNVIDIA\x1b[m\x1b[K")),
        ("quoted", each(&|line| format!("> > {line}\n"))),
        ("indented", each(&|line| format!("    {line}  \n"))),
        ("twice", format!("{text}\n$ lspci -vvnn\n{text}")),
    ];
    let mut all: Vec<_> = texts.into_iter().map(|(how, text)| (how, text.into_bytes())).collect();
    all.push(("UTF-16LE", utf16(u16::to_le_bytes)));
    all.push(("UTF-16BE", utf16(u16::to_be_bytes)));
    all.push(("stray bytes", [b"caf\xe9 \0\xff\n", text.as_bytes()].concat()));
    all
}

#[test]
fn a_paste_reads_as_its_original() {
    for text in [DESKTOP, &dump(&gpu_space())] {
        let original = parse(text);
        assert_eq!(nvidia(&original).pci.link.max_width, Some(16));
        for (how, mangled) in manglings(text) {
            assert_eq!(parse(mangled), original, "{how}");
        }
    }
}

#[test]
fn a_bug_report_lists_a_device_several_times() {
    let report = format!(
        "____________\n\n*** /proc/driver/nvidia/./version\n\
         NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15  Release Build\n\
         ____________\n\n/usr/bin/lspci -d \"10de:*\" -v -xxx\n\n\
         01:00.0 VGA compatible controller: NVIDIA Corporation AD104 [GeForce RTX 4070] (rev a1)\n\
         \tMemory at 80000000 (32-bit, non-prefetchable) [size=16M]\n\
         \tMemory at 6000000000 (64-bit, prefetchable) [size=16G]\n\
         ____________\n\n/usr/bin/lspci -nnDvvv\n\n{}\
         ____________\n\n/usr/bin/lspci -nn\n\n\
         01:00.0 VGA compatible controller [0300]: NVIDIA Corporation AD104 [GeForce RTX 4070] [10de:2786] (rev a1)\n\
         ____________\n\n[    0.4] pci 0000:01:00.0: BAR 1: assigned [mem 0x6000000000-0x63ffffffff]\n",
        DESKTOP.replace("\n01:00.", "\n0000:01:00.")
    );
    let machine = parse(report);
    assert_eq!(machine.gpus.len(), 2);
    assert_eq!(nvidia(&machine).pci, nvidia(&parse(DESKTOP)).pci);
    assert_eq!(nvidia(&machine).driver_version.as_deref(), Some("570.86.15"));
    assert_eq!(machine.notes, [""; 0]);
}

#[test]
fn of_two_accounts_that_differ_the_later_is_shown_with_a_note() {
    let busy = DESKTOP.replace("Speed 2.5GT/s", "Speed 16GT/s");
    let machine = parse(format!("Idle:\n{DESKTOP}\nAnd under load:\n{busy}"));
    assert_eq!(nvidia(&machine).pci.link.speed_gts, Some(16.0));
    assert!(
        machine.notes.iter().any(|note| note.contains("01:00.0 appears again with another link"))
    );

    let other_card = parse(format!("{DESKTOP}\n01:00.0 0300: 10de:1c03"));
    assert_eq!(nvidia(&other_card).pci.bars, []);
}

#[test]
fn lines_from_another_command_are_not_the_last_devices() {
    let header = "01:00.0 3D controller: NVIDIA Corporation Device 2330\n";
    let width = |between: &str| {
        nvidia(&parse(format!("{header}{between}\n\t\tLnkSta:\tSpeed 8GT/s, Width x4\n")))
            .pci
            .link
            .width
    };
    assert_eq!(width(""), Some(4));
    assert_eq!(width("$ lspci -vvs 01:00.0 | grep LnkSta"), Some(4));
    for between in
        ["$ lspci -vv -s 02:00.0 | grep Lnk", "```", "\nAnd this is my disk", "a@b:~# ./x"]
    {
        assert_eq!(width(between), None, "{between}");
    }
}

#[test]
fn a_header_may_stand_inside_a_line() {
    let card = "01:00.0 3D controller [0302]: NVIDIA Corporation GH100 [10de:2330] (rev a1)";
    let gpu = nvidia(&parse(format!("My card is `{card}` and it is slow.")));
    assert_eq!(gpu.pci.name.as_deref(), Some("NVIDIA Corporation GH100"));
    assert_eq!(nvidia(&parse(format!("IOMMU Group 14 {card}"))).pci.iommu_group, Some(14));
}

#[test]
fn a_size_that_was_cut_short_is_not_taken() {
    let bar = "01:00.0 0300: 10de:1c03\nRegion 1: Memory at e0000000 (64-bit, prefetchable)";
    let size = |end: &str| nvidia(&parse(format!("{bar}{end}"))).pci.bars[0].size;
    assert_eq!([" [size=25", "\n[size=256M]"].map(size), [None, Some(256 * MIB)]);
}

#[test]
fn a_sentence_that_starts_with_an_address_changes_nothing() {
    assert_eq!(parse(format!("{DESKTOP}\n01:00.0 is my card: it is slow")), parse(DESKTOP));
}

#[test]
fn the_kernel_drivers_complaints_become_notes() {
    let machine = parse(format!(
        "[ 9.1] NVRM: Xid (PCI:0000:01:00): 79, pid=1, GPU has fallen off the bus.\n\
         [ 9.2] NVRM: API mismatch: the client has the version 550.120, but\n{DESKTOP}"
    ));
    assert!(machine.notes[0].contains("fell off") && machine.notes[1].contains("did not match"));
    assert_eq!(findings(&unmeasured(&machine)), [""; 0]);
}
