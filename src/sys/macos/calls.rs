//! The only unsafe code for macOS: a safe function around each call of `libproc.h` that reads counters.

use std::ffi::c_int;
use std::mem::zeroed;

use libc::{proc_bsdinfo, proc_vnodepathinfo, rusage_info_v4};

/// From `sys/proc_info.h`.
const PROC_UID_ONLY: u32 = 4;

/// The ids of a user's processes, with those that have ended and were not yet waited for.
pub fn processes_of(user: u32) -> Vec<u32> {
    // SAFETY: without a buffer, it only returns how many bytes everybody's ids take, with some to spare.
    let room = unsafe { libc::proc_listpids(PROC_UID_ONLY, user, std::ptr::null_mut(), 0) };
    let mut ids = vec![0_u32; room as usize / size_of::<u32>()];
    let size = size_of_val(ids.as_slice()) as c_int;
    // SAFETY: it writes at most `size` bytes, and returns how many. That is 0 if it fails.
    let filled = unsafe { libc::proc_listpids(PROC_UID_ONLY, user, ids.as_mut_ptr().cast(), size) };
    ids.truncate(filled as usize / size_of::<u32>());
    ids
}

pub fn usage(pid: u32) -> Option<rusage_info_v4> {
    // SAFETY: the structure holds only numbers, and the kernel writes just this version of it. The
    // parameter is declared as a pointer to a pointer, but is taken for the structure's own address.
    unsafe {
        let mut usage: rusage_info_v4 = zeroed();
        let outcome = libc::proc_pid_rusage(pid as c_int, libc::RUSAGE_INFO_V4, (&raw mut usage).cast());
        (outcome == 0).then_some(usage)
    }
}

pub fn description(pid: u32) -> Option<proc_bsdinfo> {
    const EVEN_IF_ENDED: u64 = 1;
    // SAFETY: the structure holds only numbers.
    unsafe { info(pid, libc::PROC_PIDTBSDINFO, EVEN_IF_ENDED) }
}

pub fn folders(pid: u32) -> Option<proc_vnodepathinfo> {
    // SAFETY: the structure holds only numbers.
    unsafe { info(pid, libc::PROC_PIDVNODEPATHINFO, 0) }
}

/// # Safety
///
/// Any bytes must be a valid `T`.
unsafe fn info<T>(pid: u32, flavor: c_int, argument: u64) -> Option<T> {
    let size = size_of::<T>() as c_int;
    // SAFETY: it writes at most `size` bytes, and returns how many.
    unsafe {
        let mut info: T = zeroed();
        let filled = libc::proc_pidinfo(pid as c_int, flavor, argument, (&raw mut info).cast(), size);
        (filled == size).then_some(info)
    }
}
