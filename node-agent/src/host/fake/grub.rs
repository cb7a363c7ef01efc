//! GRUB as Debian sets it up, with a menu of one entry.

use regex::Regex;

use super::machine::Machine;

const ENVIRONMENT: &str = "/boot/grub/grubenv";
const MENU: &str = "/boot/grub/grub.cfg";
const SNIPPETS: &str = "/etc/default/grub.d";

impl Machine {
    pub(super) fn install_grub(&mut self) {
        self.write("/usr/sbin/update-grub", "");
        self.make_directory(SNIPPETS);
        self.update_grub();
        self.boot_grub();
    }

    /// Each snippet drops the arguments that its sed pattern matches, and then adds its own.
    pub(super) fn update_grub(&mut self) -> bool {
        let mut arguments = vec!["root=/dev/sda1", "quiet"];
        let snippets = self.joined_texts(SNIPPETS);
        for line in snippets.lines() {
            if let Some((_, rest)) = line.split_once("'s# ") {
                let pattern =
                    Regex::new(&format!("^{}$", rest.split_once(" # #").unwrap().0)).unwrap();
                arguments.retain(|it| !pattern.is_match(it));
            } else if let Some((_, added)) = line.split_once("=\"$GRUB_CMDLINE_LINUX_DEFAULT") {
                arguments.extend(added.trim_end_matches('"').split_whitespace());
            }
        }
        let entry = format!("menuentry 'Linux' {{\n\tlinux /vmlinuz {}\n}}", arguments.join(" "));
        self.write(MENU, format!("load_env next_entry\n{entry}\nsource custom.cfg\n"));
        true
    }

    pub(super) fn grub_editenv(&mut self, verb: &str, variable: &str) -> bool {
        self.write(ENVIRONMENT, if verb == "set" { variable } else { "" });
        true
    }

    /// Boots the entry of custom.cfg if it is armed, and disarms it. The default is the fallback.
    pub(super) fn boot_grub(&mut self) {
        let is_armed = !self.text(ENVIRONMENT).is_empty();
        let trial = if is_armed { self.text("/boot/grub/custom.cfg") } else { "" };
        let mut lines = trial.lines().chain(self.text(MENU).lines());
        let arguments = lines.find_map(|line| line.strip_prefix("\tlinux /vmlinuz ")).unwrap();
        self.write("/proc/cmdline", format!("{arguments}\n"));
        self.write(ENVIRONMENT, "");
    }
}
