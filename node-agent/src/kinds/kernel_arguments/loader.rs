//! The host's boot loader: what it boots by default, and how to make it boot another entry once.

use hostconfig_crds::{
    formats::command_line::{Changes, split},
    reason::Reason,
    revision::Blob,
};

use super::{
    entries::{self, Entry},
    goal::{Goal, TRIAL},
    grub::{self, Grub},
    grub_defaults,
    grub_menu::{default_entry, kernel_line},
    initrdless,
};
use crate::{
    host::Host,
    kinds::{
        contract::{Cx, Written},
        procedure::{Run, read_text, text},
    },
    model::Problem,
};

/// The leading dash sorts this entry below all others, so that it is never the default.
const TRIAL_FILE: &str = "-hostconfig-trial.conf";
/// The file from which a new kernel's entry gets its arguments.
const KERNEL_LINE: &str = "/etc/kernel/cmdline";
const VENDOR_KERNEL_LINE: &str = "/usr/lib/kernel/cmdline";
const UPDATE_GRUB: &str = "/usr/sbin/update-grub";
const GRUB_DEFAULTS: &str = "/etc/default/grub";

type Text = (String, Option<Blob>);

pub enum Loader {
    /// GRUB with a generated menu, and the lines of its default entry.
    GrubMenu(Grub, Vec<String>),
    /// GRUB with boot entries. The default entry is last, as it is for `SystemdBoot`.
    GrubEntries(Grub, Vec<Entry>),
    SystemdBoot(Vec<Entry>),
}

/// Reads one of the EFI variables that systemd-boot shares with the system.
fn efi_variable(host: &dyn Host, name: &str) -> Option<String> {
    let path = format!("/sys/firmware/efi/efivars/{name}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f");
    let bytes = host.read(path.as_ref(), 4096).ok()?;
    Some(encoding_rs::UTF_16LE.decode(bytes.get(4..)?).0.trim_end_matches('\0').to_owned())
}

impl Loader {
    pub fn find(cx: &mut Cx<'_>, live: &str) -> Result<Self, Problem> {
        let unsupported = |why: &str| {
            let cause = format!("{why}, so its kernel arguments can't be changed");
            Problem::new(Reason::Unsupported, cause).advise("Skip them here with `when`.")
        };
        let with_default = |mut all: Vec<Entry>, default: Option<&str>| {
            all.sort_by_key(|it| Some(it.id()) == default.map(|id| id.trim_end_matches(".conf")));
            let why = "this host has no boot entry with options of its own, as with unified kernel images";
            if all.is_empty() { Err(unsupported(why)) } else { Ok(all) }
        };
        if live.contains(" ostree=") {
            return Err(unsupported("ostree writes this host's boot entries"));
        } else if efi_variable(cx.host, "LoaderInfo")
            .is_some_and(|it| it.starts_with("systemd-boot"))
        {
            let default = efi_variable(cx.host, "LoaderEntryDefault");
            let all = with_default(entries::read(cx, live, "")?, default.as_deref())?;
            return Ok(Self::SystemdBoot(all));
        }
        let grub = Grub::find(cx)?
            .ok_or_else(|| unsupported("this host has no menu of GRUB's or systemd-boot's"))?;
        let saved = grub.variable("saved_entry");
        if grub.config.lines().any(|line| line.trim() == "blscfg") {
            let kernelopts = grub.variable("kernelopts").unwrap_or_default();
            let all = with_default(entries::read(cx, live, kernelopts)?, saved)?;
            return Ok(Self::GrubEntries(grub, all));
        } else if !cx.host.is_file(UPDATE_GRUB.as_ref()) {
            return Err(unsupported("this host's GRUB has neither update-grub nor boot entries"));
        }
        let entry = default_entry(&grub.config, saved)
            .filter(|it| it.iter().any(|it| kernel_line(it).is_some()))
            .ok_or_else(|| unsupported("GRUB's default entry doesn't start Linux itself"))?;
        Ok(Self::GrubMenu(grub, entry))
    }

    /// The files under /etc that [`Self::as_default`] may write.
    pub fn writes(host: &dyn Host, name: &str) -> Vec<Written> {
        if host.is_file(UPDATE_GRUB.as_ref()) {
            vec![Written::whole(grub::snippet(name, None).0)]
        } else {
            [GRUB_DEFAULTS, KERNEL_LINE].map(Written::entry).into()
        }
    }

    /// Returns the command line of each entry that may be booted by default. The most likely one is last.
    pub fn command_lines(&self) -> Vec<String> {
        match self {
            Self::GrubMenu(_, body) => {
                let lines = body.iter().filter_map(|it| Some(kernel_line(it)?.1));
                let mut lines = Vec::from_iter(lines);
                if self.is_initrdless()
                    && let Some(last) = lines.last_mut()
                {
                    *last = initrdless::without_panic(last).to_owned();
                }
                lines
            }
            Self::GrubEntries(_, all) | Self::SystemdBoot(all) => {
                all.iter().map(|it| it.options.clone()).collect()
            }
        }
    }

    /// Returns the files that make the goal the default, also for future kernels, and the command to
    /// run after writing them.
    pub fn as_default(
        &self,
        cx: &mut Cx<'_>,
        name: &str,
        declared: Option<&Changes>,
        goal: &Goal,
    ) -> Result<(Vec<Text>, Option<Run>), Problem> {
        let (Self::GrubEntries(_, all) | Self::SystemdBoot(all)) = self else {
            let update = Run::script("update-grub", "update-grub\nsync -f /boot/grub", &[]);
            return Ok((vec![grub::snippet(name, declared)], Some(update)));
        };
        let mut texts = Vec::new();
        if let Some(old) = read_text(cx, GRUB_DEFAULTS)?
            && matches!(self, Self::GrubEntries(..))
        {
            texts.push((GRUB_DEFAULTS.to_owned(), text(grub_defaults::with_goal(&old, goal))));
        }
        let kernel_line = match read_text(cx, KERNEL_LINE)? {
            Some(old) => Some(old).filter(|it| !goal.holds(it)),
            None if declared.is_some() => self.first_kernel_line(cx)?,
            None => None,
        };
        texts.extend(
            kernel_line.map(|it| (KERNEL_LINE.to_owned(), text(goal.apply(it.trim()) + "\n"))),
        );
        let entry = |it: &Entry| {
            let content = it.with_options(&goal.apply(&it.options));
            (it.path.to_string_lossy().into_owned(), text(content))
        };
        texts.extend(all.iter().map(entry));
        Ok((texts, None))
    }

    /// Returns the [`KERNEL_LINE`] file if the host lacks it. Without that file, a new kernel's entry
    /// is copied from /proc/cmdline, and would keep a trial's arguments for good.
    pub fn missing_kernel_line(&self, cx: &mut Cx<'_>) -> Result<Option<Text>, Problem> {
        if cx.host.stat(KERNEL_LINE.as_ref()).is_some() {
            return Ok(None);
        }
        Ok(self.first_kernel_line(cx)?.map(|line| (KERNEL_LINE.to_owned(), text(line + "\n"))))
    }

    /// Returns the initial content of [`KERNEL_LINE`], for a host that lacks the file.
    fn first_kernel_line(&self, cx: &mut Cx<'_>) -> Result<Option<String>, Problem> {
        let (Self::GrubEntries(_, all) | Self::SystemdBoot(all)) = self else { return Ok(None) };
        let Some(last) = all.last() else { return Ok(None) };
        // GRUB's variables are left out: kernel-install can't expand them, and its plugins add them again.
        let words = split(&last.options).into_iter().filter(|it| !it.starts_with('$'));
        let vendors = read_text(cx, VENDOR_KERNEL_LINE)?.map(|it| it.trim().to_owned());
        Ok(Some(vendors.unwrap_or_else(|| Vec::from_iter(words).join(" "))))
    }

    /// Whether the default entry is one of Ubuntu's that append `panic=-1`.
    pub fn is_initrdless(&self) -> bool {
        matches!(self, Self::GrubMenu(_, body) if initrdless::is_entry(body))
    }

    /// Returns the file that holds the trial entry, which is the default entry with `change` applied
    /// to its arguments. Without a `change`, the trial entry is removed.
    pub fn trial(&self, change: Option<&dyn Fn(&str) -> String>) -> Option<Text> {
        Some(match self {
            Self::GrubMenu(grub, body) => grub.with_trial(change.map(|change| {
                let changed = |line: &String| {
                    kernel_line(line).map(|(start, rest)| format!("{start} {}", change(&rest)))
                };
                initrdless::for_one_boot(body).map(|line| changed(&line).unwrap_or(line)).collect()
            })),
            Self::GrubEntries(grub, all) => {
                let default = all.last()?;
                grub.with_trial(
                    change.map(|change| default.as_menu_entry(&change(&default.options))),
                )
            }
            Self::SystemdBoot(all) => {
                let (default, path) = (all.last()?, all.last()?.path.with_file_name(TRIAL_FILE));
                let content =
                    change.and_then(|change| text(default.as_trial(&change(&default.options))));
                (path.to_string_lossy().into_owned(), content)
            }
        })
    }

    /// Whether the next boot will use the trial entry.
    pub fn is_armed(&self, host: &dyn Host) -> bool {
        match self.grub() {
            Some(grub) => grub.variable("next_entry") == Some(TRIAL),
            None => efi_variable(host, "LoaderEntryOneShot").as_deref() == Some(TRIAL_FILE),
        }
    }

    pub fn set_armed(&self, is_armed: bool) -> Run {
        let entry = if is_armed { TRIAL_FILE } else { "" };
        self.grub().map_or_else(
            || Run::program(&["bootctl", "set-oneshot", "--", entry]),
            |it| it.set_armed(is_armed),
        )
    }

    /// Returns the check that GRUB will boot the trial entry only once.
    pub fn proof(&self) -> Result<Option<Run>, Problem> {
        self.grub().map(Grub::proof).transpose()
    }

    pub fn grub(&self) -> Option<&Grub> {
        let (Self::GrubMenu(grub, _) | Self::GrubEntries(grub, _)) = self else { return None };
        Some(grub)
    }
}
