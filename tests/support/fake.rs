//! A private copy of the fake driver, with its own state.

use std::ffi::{CStr, CString, c_char};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use std::{env, fs};

use doorbell::Gpu;
use doorbell::driver::Driver;
use doorbell::sys::{Api, CUresult};

use super::profile::Profile;

/// Dropping it fails the test if the fake saw a violation, or if anything is still allocated.
pub struct Fake {
    pub profile: Profile,
    path: PathBuf,
    control: Mutex<unsafe extern "C" fn(*const c_char) -> *const c_char>,
    leaks_allowed: AtomicBool,
    _folder: tempfile::TempDir,
}

/// The library as cargo built it, and each symbol's place in it and CUDA version.
type Original = (Vec<u8>, Vec<(usize, u32)>);

fn original() -> &'static Original {
    static ORIGINAL: OnceLock<Original> = OnceLock::new();
    ORIGINAL.get_or_init(|| {
        let bytes =
            fs::read(env::current_exe().unwrap().with_file_name("libfake_cuda.so")).unwrap();
        // The table of dynamic symbols' names comes before anything else that could match.
        let text: String = bytes[..64 << 10].iter().map(|byte| char::from(byte & 0x7f)).collect();
        let find = |(name, since)| (text.find(&format!("\0{name}\0")).expect(name) + 1, since);
        let names = Api::SYMBOLS.iter().copied().map(find).collect();
        (bytes, names)
    })
}

impl Fake {
    pub fn new(profile: Profile) -> Self {
        let (mut bytes, names) = original().clone();
        // Misspelling a symbol hides it from dlsym, as if this driver were too old to have it.
        names
            .iter()
            .filter(|(_, since)| *since > profile.version)
            .for_each(|(at, _)| bytes[*at] = b'x');
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(format!("libcuda-{}.so", profile.name));
        fs::write(&path, bytes).unwrap();
        let library =
            std::mem::ManuallyDrop::new(unsafe { libloading::Library::new(&path) }.unwrap());
        let control = Mutex::new(*unsafe { library.get("fake_control") }.unwrap());
        let fake = Self { profile, path, control, leaks_allowed: false.into(), _folder: folder };
        fake.violations();
        fake
    }

    /// For DOORBELL_LIBCUDA.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn driver(&self) -> doorbell::Result<Driver> {
        unsafe { Driver::open(&self.path) }
    }

    pub fn gpu(&self) -> Gpu {
        self.driver().unwrap().device(0).unwrap().open().unwrap()
    }

    /// The program, on a fake of this profile. A violation there aborts it.
    pub fn doorbell(&self) -> Command {
        let mut command = super::doorbell();
        command.env("DOORBELL_LIBCUDA", &self.path);
        command
    }

    fn ask(&self, command: &str) -> Vec<String> {
        let (control, command) = (self.control.lock().unwrap(), CString::new(command).unwrap());
        unsafe { CStr::from_ptr(control(command.as_ptr())) }
            .to_str()
            .unwrap()
            .lines()
            .map(String::from)
            .collect()
    }

    /// The driver calls that `work` makes, on any thread.
    pub fn calls(&self, work: impl FnOnce()) -> Vec<String> {
        self.ask("log");
        work();
        self.ask("log")
    }

    /// After `skip` calls whose names contain one of `names` (`a|b`), fails the next `times`.
    /// `CUDA_ERROR_ILLEGAL_ADDRESS` kills the context at that point instead.
    pub fn fail(&self, names: &str, skip: usize, times: u32, code: CUresult) {
        self.ask(&format!("fail {names} {skip} {times} {code}"));
    }

    /// Cancels the failures, and says how many had yet to happen.
    pub fn heal(&self) -> u64 {
        self.ask("heal")[0].parse().unwrap()
    }

    /// Chooses the order in which independent streams run.
    pub fn seed(&self, seed: u64) {
        self.ask(&format!("seed {seed}"));
    }

    /// The operations that are queued and have not run.
    pub fn pending(&self) -> usize {
        self.ask("pending")[0].parse().unwrap()
    }

    pub fn pinned_bytes(&self) -> usize {
        self.ask("pinned")[0].parse().unwrap()
    }

    /// What has been created and not destroyed.
    pub fn live(&self) -> Vec<String> {
        self.ask("live")
    }

    /// Takes the violations so far.
    pub fn violations(&self) -> Vec<String> {
        self.ask("violations")
    }

    pub fn allow_leaks(&self) {
        self.leaks_allowed.store(true, Ordering::Relaxed);
    }
}

impl Drop for Fake {
    fn drop(&mut self) {
        let (name, violations) = (self.profile.name, self.violations());
        if std::thread::panicking() {
            return eprintln!("on the fake {name} GPU, whose violations were {violations:?}");
        }
        assert_eq!(violations, [""; 0], "on the fake {name} GPU");
        if !self.leaks_allowed.load(Ordering::Relaxed) {
            assert_eq!(self.live(), [""; 0], "leaks on the fake {name} GPU");
        }
    }
}
