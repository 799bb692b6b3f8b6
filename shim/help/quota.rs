//! How many CPUs this process's cgroups let it keep busy.

use core::ffi::{CStr, c_int};

use crate::engine::read_file;
use crate::sys;

/// The least of its own and those above it. Of version 1, only a container's own is seen.
pub fn cpus() -> Option<usize> {
    let mut text = [0; 2048];
    let groups = read_file(c"/proc/self/cgroup", &mut text).unwrap_or_default();
    let own = groups.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"0::"));
    let own = own.unwrap_or_default();
    let ends = (0..=own.len()).filter(|&end| own.get(end).is_none_or(|&byte| byte == b'/'));
    let of_version_1 = || {
        let quota = number(b"/cpu", c"cpu.cfs_quota_us", 0)?;
        quota.checked_div(number(b"/cpu", c"cpu.cfs_period_us", 0)?)
    };
    let of_version_2 =
        |group| number(group, c"cpu.max", 0)?.checked_div(number(group, c"cpu.max", 1)?);
    ends.filter_map(|end| of_version_2(own.get(..end)?)).min().or_else(of_version_1)
}

/// The word at `place` in one of a group's files.
fn number(group: &[u8], file: &CStr, place: usize) -> Option<usize> {
    let (pattern, mut path, mut text) = (c"/sys/fs/cgroup%.*s/%s", [0u8; 512], [0; 64]);
    // SAFETY: the arguments fit the pattern, and the path has the size that is given and ends in a zero.
    let path = unsafe {
        let (room, len) = (path.as_mut_ptr().cast(), group.len() as c_int);
        sys::snprintf(room, path.len(), pattern.as_ptr(), len, group.as_ptr(), file.as_ptr());
        CStr::from_ptr(room)
    };
    let text = str::from_utf8(read_file(path, &mut text)?).ok()?;
    text.split_ascii_whitespace().nth(place)?.parse().ok()
}
