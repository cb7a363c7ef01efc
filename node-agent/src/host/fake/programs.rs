//! Runs the commands that the kinds give. The fake has no shell, so it knows each script by a phrase.

use super::machine::{Action, Fake, Machine};
use crate::host::command::Command;

/// Does what a script would, and returns whether it succeeded.
type Program = fn(&mut Machine, &Command<'_>) -> bool;

/// The scripts that change the host: a phrase that tells each apart, its name, and its effect.
const SCRIPTS: [(&str, &str, Program); 12] = [
    ("openssl rehash", "update-ca-certificates", |it, _| it.update_ca_certificates()),
    ("update-grub", "update-grub", |it, _| it.update_grub()),
    ("-editenv", "grub-editenv", |it, run| it.grub_editenv(run.args[2], run.args[3])),
    ("mount -t", "mount", |it, run| it.mount(run.args[3], run.args[1])),
    ("rmdir", "rmdir", |it, run| run.args.iter().all(|path| it.remove_directory(path.as_ref()))),
    ("mkswap", "mkswap", |it, run| it.mkswap(run.args[0], run.args[1])),
    ("swapoff --", "swapoff", |it, run| it.set_swapping(run.args[0], false)),
    ("swapon --", "swapon", |it, run| it.set_swapping(run.args[0], true)),
    ("authorized_keys", "write-keys", Machine::write_keys),
    ("exec userdel", "userdel", |it, run| it.userdel(run.args[0], false)),
    ("chpasswd", "chpasswd", |it, run| it.chpasswd(run.text)),
    ("gpasswd --members", "gpasswd", Machine::refill_group),
];

impl Fake {
    /// Returns the command's exit code and output.
    pub(super) fn run_command(&self, command: &Command<'_>) -> (i32, String) {
        if let Some(output) = self.machine().answer_query(command) {
            return (0, output);
        }
        if command.text.starts_with("journalctl") {
            return (0, String::new());
        }
        let is_program =
            ["exec \"$@\"", "\"$1\" -- \"$2\""].iter().any(|it| command.text.ends_with(it));
        let (name, program): (&str, Program) =
            match SCRIPTS.iter().find(|(phrase, ..)| command.text.contains(phrase)) {
                Some(&(_, name, program)) => (name, program),
                None if is_program => (command.args[0], |it, run| it.run_program(run.args)),
                None => {
                    assert!(!command.text.contains('$'), "the fake can't run {}", command.text);
                    return (self.machine().run_script(command.text), String::new());
                }
            };
        let mut machine = self.effect();
        machine.record(Action::Ran(name.to_owned()));
        (i32::from(!program(&mut machine, command)), String::new())
    }
}

impl Machine {
    /// Returns the output of a command that changes nothing, or `None` for any other command.
    fn answer_query(&self, command: &Command<'_>) -> Option<String> {
        let has = |phrase: &str| command.text.contains(phrase);
        let checks_swap_room = has("stat -f") && !has("mkswap");
        if has("--show-depends") {
            Some(self.modprobe_dry_run(command.args[0]))
        } else if has("apt-cache") {
            Some(self.apt_index_targets())
        } else if ["apt-get", "journalctl", "-probe", "grep -aF"].into_iter().any(has)
            || checks_swap_room
        {
            Some(String::new())
        } else {
            None
        }
    }

    fn run_program(&mut self, words: &[&str]) -> bool {
        match *words {
            ["modprobe", module] => self.modprobe(module),
            ["rmmod", module] => self.rmmod(module),
            ["mount", "-o", options, .., point] => {
                self.is_mounted(point) && self.mount(point, options)
            }
            ["umount", .., point] => self.umount(point),
            ["rm", "--", path] => self.remove_swap_file(path),
            ["systemctl", "daemon-reload"] => true,
            ["groupadd", ref options @ .., name] => self.groupadd(name, options),
            ["groupmod", "--gid", gid, name] => self.set_field("group", name, 2, gid),
            ["groupdel", name] => self.groupdel(name),
            ["gpasswd", verb, user, group] => self.set_member(group, user, verb == "--add"),
            ["useradd", ref options @ .., name] => self.useradd(name, options),
            ["usermod" | "chage", ref options @ .., name] => {
                self.modify_user(words[0], name, options)
            }
            ["userdel", name] => self.userdel(name, true),
            _ => panic!("the fake can't run {words:?}"),
        }
    }
}
