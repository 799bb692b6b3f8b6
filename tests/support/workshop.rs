//! A folder in which other people's programs are built, and run under doorbell.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use super::profile::Profile;

pub struct Workshop {
    folder: TempDir,
}

impl Workshop {
    /// Each source is a name and a text. Its programs find the machine's own driver.
    pub fn with_sources(sources: &[(&str, &str)]) -> Self {
        let workshop = Self { folder: tempfile::tempdir().unwrap() };
        sources.iter().for_each(|(name, text)| workshop.write(name, text));
        workshop
    }

    /// With the fake driver as libcuda.so.1.
    pub fn with_fake(profile: Profile, sources: &[(&str, &str)]) -> Self {
        let workshop = Self::with_sources(sources);
        let fake = env::current_exe().unwrap().with_file_name("libfake_cuda.so");
        let name = format!("libcuda-{}.so", profile.name);
        fs::copy(fake, workshop.path(&name)).unwrap();
        symlink(name, workshop.path("libcuda.so.1")).unwrap();
        workshop
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn cc(&self, arguments: &str) {
        let mut cc = Command::new(for_target("LINKER").unwrap_or("cc".into()));
        super::stdout_of(cc.current_dir(&self.folder).args(arguments.split_whitespace()));
    }

    /// A command in this folder. One of its own programs starts with `./`.
    pub fn program(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = match words.next().unwrap() {
            own if own.starts_with("./") => super::target_command(self.path(own)),
            other => Command::new(other),
        };
        self.enter(command.args(words));
        command
    }

    pub fn doorbell(&self, arguments: &str) -> Command {
        let (mut command, runner) = (super::doorbell(), for_target("RUNNER").unwrap_or_default());
        let arguments = arguments.replace("-- ./", &format!("-- {runner} ./"));
        self.enter(command.args(arguments.split_whitespace()));
        command
    }

    fn enter(&self, command: &mut Command) {
        let others = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        let folders = [self.path("")].into_iter().chain(env::split_paths(&others));
        command.current_dir(&self.folder).env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap());
        // With larger pages than its host's, qemu 7 does not always pass LD_PRELOAD on.
        command.env_remove("QEMU_PAGESIZE");
    }
}

/// What cargo was told of building for this target, or of running its programs under an emulator.
fn for_target(tool: &str) -> Option<String> {
    let arch = env::consts::ARCH.to_uppercase();
    env::var(format!("CARGO_TARGET_{arch}_UNKNOWN_LINUX_GNU_{tool}")).ok()
}
