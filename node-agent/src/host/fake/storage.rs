//! Mounts and swap files. Every mount but the root is a tmpfs that stays empty.

use super::{
    files::SWAP_FILE,
    machine::{Event, Machine},
};

const MOUNTS: &str = "/proc/self/mountinfo";
const SWAPS: &str = "/proc/swaps";

impl Machine {
    pub(super) fn install_storage(&mut self) {
        self.write("/etc/fstab", "/dev/sda1 / ext4 defaults 0 1\n");
        self.make_directory("/mnt");
        self.boot_storage();
    }

    pub(super) fn is_mounted(&self, point: &str) -> bool {
        self.rows(MOUNTS).iter().any(|row| row[4] == point)
    }

    /// Mounts or remounts. Of the options, only `size` has an effect.
    pub(super) fn mount(&mut self, point: &str, options: &str) -> bool {
        let size = options.split(',').rfind(|it| it.starts_with("size=")).unwrap();
        let device: u32 = point.bytes().map(u32::from).sum();
        self.make_directory(point);
        self.set_mount(point, Some(format!("2 1 0:{device} / {point} rw - tmpfs tmpfs rw,{size}")));
        true
    }

    pub(super) fn umount(&mut self, point: &str) -> bool {
        let was_mounted = self.is_mounted(point);
        self.set_mount(point, None);
        was_mounted
    }

    fn set_mount(&mut self, point: &str, line: Option<String>) {
        self.set_line(MOUNTS, |it| it.split(' ').nth(4) == Some(point), line);
        self.events.push(Event::Mount(point.into()));
    }

    fn is_swapping(&self, path: &str) -> bool {
        self.rows(SWAPS).iter().any(|row| row[0] == path)
    }

    pub(super) fn mkswap(&mut self, path: &str, size: &str) -> bool {
        self.set_swapping(path, false);
        self.write(path, format!("{SWAP_FILE}{size}"));
        self.set_attributes(path, (0o600, 0, 0));
        true
    }

    /// The kernel refuses to remove a swap file that is in use.
    pub(super) fn remove_swap_file(&mut self, path: &str) -> bool {
        let is_unused = !self.is_swapping(path);
        if is_unused {
            self.set_file(path, None);
        }
        is_unused
    }

    pub(super) fn set_swapping(&mut self, path: &str, is_on: bool) -> bool {
        let is_possible =
            if is_on { self.text(path).starts_with(SWAP_FILE) } else { self.is_swapping(path) };
        if is_possible {
            self.set_line(SWAPS, |line| line == path, is_on.then(|| path.to_owned()));
            self.events.push(Event::Swaps);
        }
        is_possible
    }

    /// Gives the kernel only the mounts and swap that fstab lists.
    pub(super) fn boot_storage(&mut self) {
        self.write(MOUNTS, "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n");
        self.write(SWAPS, "Filename\n");
        for row in self.rows("/etc/fstab") {
            match row.get(2).map(String::as_str) {
                Some("tmpfs") => self.mount(&row[1], &row[3]),
                Some("swap") => self.set_swapping(&row[0], true),
                _ => continue,
            };
        }
    }
}
