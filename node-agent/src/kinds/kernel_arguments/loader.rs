//! The host's boot loader: what it boots by default, and how to have it boot something else once.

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
    model::problem::Problem,
};

/// With the dash it sorts below any other, so it is never the default.
const TRIAL_FILE: &str = "-hostconfig-trial.conf";
/// What a new kernel's entry is made from.
const KERNEL_LINE: &str = "/etc/kernel/cmdline";
const VENDOR_KERNEL_LINE: &str = "/usr/lib/kernel/cmdline";
const UPDATE_GRUB: &str = "/usr/sbin/update-grub";
const GRUB_DEFAULTS: &str = "/etc/default/grub";

type Text = (String, Option<Blob>);

pub enum Loader {
    /// With the lines of its default entry.
    GrubMenu(Grub, Vec<String>),
    /// In both, the default entry comes last.
    GrubEntries(Grub, Vec<Entry>),
    SystemdBoot(Vec<Entry>),
}

/// One of those that systemd-boot and the system share.
fn efi_variable(host: &dyn Host, name: &str) -> Option<String> {
    let path = format!("/sys/firmware/efi/efivars/{name}-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f");
    let bytes = host.read(path.as_ref(), 4096).ok()?;
    Some(encoding_rs::UTF_16LE.decode(bytes.get(4..)?).0.trim_end_matches('\0').to_owned())
}

impl Loader {
    pub fn find(cx: &mut Cx<'_>, live: &str) -> Result<Self, Problem> {
        let unsupported = |why: &str| {
            let message = format!(
                "{why}, so its kernel arguments can't be changed. Skip them here with `when`."
            );
            Problem::new(Reason::Unsupported, message)
        };
        let with_default = |mut all: Vec<Entry>, default: Option<&str>| {
            all.sort_by_key(|it| Some(it.id()) == default.map(|id| id.trim_end_matches(".conf")));
            if all.is_empty() {
                Err(unsupported(
                    "this host has no boot entry with options of its own, as with unified kernel images",
                ))
            } else {
                Ok(all)
            }
        };
        if live.contains(" ostree=") {
            return Err(unsupported("ostree writes this host's boot entries"));
        } else if efi_variable(cx.host, "LoaderInfo")
            .is_some_and(|it| it.starts_with("systemd-boot"))
        {
            let default = efi_variable(cx.host, "LoaderEntryDefault");
            return Ok(Self::SystemdBoot(with_default(
                entries::read(cx, live, "")?,
                default.as_deref(),
            )?));
        }
        let grub = Grub::find(cx)?
            .ok_or_else(|| unsupported("this host has no menu of GRUB's or systemd-boot's"))?;
        let saved = grub.variable("saved_entry");
        if grub.config.lines().any(|line| line.trim() == "blscfg") {
            let all = with_default(
                entries::read(cx, live, grub.variable("kernelopts").unwrap_or_default())?,
                saved,
            )?;
            return Ok(Self::GrubEntries(grub, all));
        } else if !cx.host.is_file(UPDATE_GRUB.as_ref()) {
            return Err(unsupported("this host's GRUB has neither update-grub nor boot entries"));
        }
        let entry = default_entry(&grub.config, saved)
            .filter(|it| it.iter().any(|it| kernel_line(it).is_some()));
        Ok(Self::GrubMenu(
            grub,
            entry.ok_or_else(|| unsupported("GRUB's default entry doesn't start Linux itself"))?,
        ))
    }

    /// The files under /etc that [`Self::as_default`] may write.
    pub fn writes(host: &dyn Host, name: &str) -> Vec<Written> {
        if host.is_file(UPDATE_GRUB.as_ref()) {
            vec![Written::whole(grub::snippet(name, None).0)]
        } else {
            [GRUB_DEFAULTS, KERNEL_LINE].map(Written::entry).into()
        }
    }

    /// Each that may be booted by default. The likeliest is last.
    pub fn command_lines(&self) -> Vec<String> {
        match self {
            Self::GrubMenu(_, body) => {
                let lines = body.iter().filter_map(|it| Some(kernel_line(it)?.1));
                let mut lines = Vec::from_iter(lines);
                if let Some(last) = lines.last_mut().filter(|_| self.is_initrdless()) {
                    *last = initrdless::without_panic(last).to_owned();
                }
                lines
            }
            Self::GrubEntries(_, all) | Self::SystemdBoot(all) => {
                all.iter().map(|it| it.options.clone()).collect()
            }
        }
    }

    /// The files that make the goal the default, also for a later kernel, and what must run after them.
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
        if let Some(old) =
            read_text(cx, GRUB_DEFAULTS)?.filter(|_| matches!(self, Self::GrubEntries(..)))
        {
            texts.push((GRUB_DEFAULTS.to_owned(), text(grub_defaults::with_goal(&old, goal))));
        }
        let kernel_line = match read_text(cx, KERNEL_LINE)? {
            Some(old) => Some(old).filter(|it| !goal.holds(it)),
            None => self.first_kernel_line(cx).filter(|_| declared.is_some()),
        };
        texts.extend(
            kernel_line.map(|it| (KERNEL_LINE.to_owned(), text(goal.apply(it.trim()) + "\n"))),
        );
        let entry = |it: &Entry| {
            (
                it.path.to_string_lossy().into_owned(),
                text(it.with_options(&goal.apply(&it.options))),
            )
        };
        texts.extend(all.iter().map(entry));
        Ok((texts, None))
    }

    /// Without [`KERNEL_LINE`], a new kernel's entry is copied from /proc/cmdline, and would keep the
    /// arguments of a trial for good. This gives the file where the host needs it.
    pub fn missing_kernel_line(&self, cx: &Cx<'_>) -> Option<Text> {
        let line =
            self.first_kernel_line(cx).filter(|_| cx.host.stat(KERNEL_LINE.as_ref()).is_none())?;
        Some((KERNEL_LINE.to_owned(), text(line + "\n")))
    }

    /// What a host without [`KERNEL_LINE`] is to get there.
    fn first_kernel_line(&self, cx: &Cx<'_>) -> Option<String> {
        let (Self::GrubEntries(_, all) | Self::SystemdBoot(all)) = self else { return None };
        // GRUB's variables mean nothing to kernel-install, whose plugins add them again.
        let words = split(&all.last()?.options).into_iter().filter(|it| !it.starts_with('$'));
        let vendors = cx.host.text(VENDOR_KERNEL_LINE.as_ref()).ok();
        Some(vendors.map_or_else(|| Vec::from_iter(words).join(" "), |it| it.trim().to_owned()))
    }

    /// Whether the default entry is one of Ubuntu's that end in a `panic=-1` of their own.
    pub fn is_initrdless(&self) -> bool {
        matches!(self, Self::GrubMenu(_, body) if initrdless::is_entry(body))
    }

    /// The file with the trial's entry, which is the default one as `change` leaves it; or without any.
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

    /// That a boot really is for once.
    pub fn proof(&self) -> Result<Option<Run>, Problem> {
        self.grub().map(Grub::proof).transpose()
    }

    fn grub(&self) -> Option<&Grub> {
        if let Self::GrubMenu(grub, _) | Self::GrubEntries(grub, _) = self {
            Some(grub)
        } else {
            None
        }
    }
}
