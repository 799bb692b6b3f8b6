//! Which framework a site goes through, so that advice can be in its words.

use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Framework {
    PyTorch,
    CuPy,
    Jax,
    Numba,
    /// The CUDA runtime API.
    Runtime,
    /// The driver API, whether from C, cudarc or ctypes.
    #[default]
    Driver,
}

impl Framework {
    /// The first that any of a stack's files belongs to.
    pub fn of_files<'a>(mut files: impl Iterator<Item = &'a str>) -> Option<Self> {
        files.find_map(Self::of_file)
    }

    pub fn of_file(path: &str) -> Option<Self> {
        const NAMES: [(&str, Framework); 7] = [
            ("torch/", Framework::PyTorch),
            ("libtorch", Framework::PyTorch),
            ("libc10", Framework::PyTorch),
            ("cupy", Framework::CuPy),
            ("jax", Framework::Jax),
            ("xla_cuda", Framework::Jax),
            ("numba", Framework::Numba),
        ];
        let library = || Some(file_name(path)).filter(|name| name.contains(".so"));
        let name = within_packages(path).or_else(library)?;
        NAMES.iter().find(|(start, _)| name.starts_with(start)).map(|&(_, framework)| framework)
    }

    /// Whether it keeps freed device memory, and gives it back only when it is told to.
    pub fn pools_memory(self) -> bool {
        matches!(self, Self::PyTorch | Self::CuPy)
    }
}

/// The rest of a path that lies among Python's installed packages.
pub fn within_packages(path: &str) -> Option<&str> {
    let folders = ["/site-packages/", "/dist-packages/"];
    folders.iter().find_map(|folder| Some(path.rsplit_once(folder)?.1))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
