//! What a file system can be relied on for, going by its type.

use std::path::Path;

use rustix::fd::AsFd;
use rustix::fs::StatFs;

use crate::fail_point;

/// A kind of file system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Volume {
    /// A local type on which a folder's times move with its names, a file keeps its inode number,
    /// and a watcher hears of every write.
    Reliable,
    /// Other machines write to it.
    Network,
    /// A program serves it, as with FUSE or a folder that a virtual machine shares with its host.
    Served,
    /// Any other, such as exFAT.
    Unknown,
}

impl Volume {
    /// The kind that holds `path`.
    pub fn at(path: &Path) -> Self {
        if fail_point::pretend("network") {
            return Self::Network;
        }
        rustix::fs::statfs(path).map_or(Self::Unknown, |about| Self::from_statfs(&about))
    }

    /// The kind that holds an open file or folder.
    pub fn of(file: impl AsFd) -> Self {
        rustix::fs::fstatfs(file).map_or(Self::Unknown, |about| Self::from_statfs(&about))
    }

    /// Most of the numbers are in statfs(2).
    #[cfg(target_os = "linux")]
    fn from_statfs(about: &StatFs) -> Self {
        match about.f_type as u32 {
            0xef53 // ext2, ext3 and ext4
            | 0x5846_5342 // XFS
            | 0x9123_683e // Btrfs
            | 0x2fc1_2fc1 // ZFS
            | 0xf2f5_2010 // F2FS
            | 0xca45_1a4e // bcachefs
            | 0x0102_1994 // tmpfs
            | 0x794c_7630 // overlayfs
            => Self::Reliable,
            0x6969 // NFS
            | 0x517b | 0xfe53_4d42 | 0xff53_4d42 // SMB
            | 0x0102_1997 // 9P
            | 0x5346_414f | 0x6b41_4653 // AFS
            | 0x00c3_6400 // Ceph
            | 0x0bd0_0bd0 // Lustre
            => Self::Network,
            0x6573_5546 // FUSE, and so virtiofs
            | 0x6a65_6a63 // Docker Desktop's "fakeowner"
            | 0x786f_4256 // VirtualBox
            | 0x7c7c_6673 // Parallels
            | 0xbacb_acbc // VMware
            => Self::Served,
            _ => Self::Unknown,
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn from_statfs(about: &StatFs) -> Self {
        const MNT_LOCAL: u32 = 0x1000;
        let letters = about.f_fstypename.iter().take_while(|letter| **letter != 0);
        let name: String = letters.map(|letter| char::from(*letter as u8).to_ascii_lowercase()).collect();
        if name.contains("fuse") || name.contains("virtio") {
            Self::Served
        } else if about.f_flags & MNT_LOCAL == 0 {
            Self::Network
        } else if name == "apfs" || name == "hfs" {
            Self::Reliable
        } else {
            Self::Unknown
        }
    }
}
