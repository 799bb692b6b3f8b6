//! Builds the mock driver and its program with `cc`, which Rust needs for linking anyway.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::support;

pub struct Mock {
    root: TempDir,
}

impl Mock {
    /// `fake` is the fake driver, for the calls that the mock does not have.
    pub fn new(fake: Option<&Path>) -> Self {
        let mock = Self { root: tempfile::tempdir().unwrap() };
        fs::create_dir(mock.path("dev")).unwrap();
        let nodes = ["dev/nvidiactl", "dev/nvidia0", "dev/nvidia-uvm", "dev/dxg", "dev/nvmap"];
        let tegra = ["dev/nvhost-gpu", "dev/nvhost-as-gpu", "ring", "userd", "pushbuffer"];
        for file in nodes.into_iter().chain(tegra).chain(["nvidiactl"]) {
            File::create(mock.path(file)).unwrap().set_len(1 << 20).unwrap();
        }
        let library = ["-shared", "-fPIC", "-ldl", "-pthread"];
        mock.compile("libcuda.so.1", include_str!("libcuda.c"), &library, fake);
        mock
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn program(&self) -> PathBuf {
        let library = self.path("libcuda.so.1");
        self.compile("program", include_str!("program.c"), &["-pthread"], Some(&library));
        self.path("program")
    }

    /// The program of explained.c, with its lines.
    pub fn explained(&self) -> PathBuf {
        let (library, flags) = (self.path("libcuda.so.1"), ["-g", "-pthread", "-ldl"]);
        self.compile("explained", include_str!("explained.c"), &flags, Some(&library));
        self.path("explained")
    }

    pub fn doorbell(&self) -> Command {
        let mut command = support::doorbell();
        command.env("MOCK_ROOT", self.root.path());
        command.envs(["LD_PRELOAD", "DOORBELL_LIBCUDA"].map(|v| (v, self.path("libcuda.so.1"))));
        command
    }

    fn compile(&self, output: &str, source: &str, flags: &[&str], library: Option<&Path>) {
        let file = self.path(&format!("{output}.c"));
        fs::write(&file, source).unwrap();
        let mut cc = Command::new("cc");
        cc.arg(file).arg("-o").arg(self.path(output));
        cc.arg("-Wl,--no-as-needed").args(library).args(flags);
        assert!(cc.status().unwrap().success());
    }
}
