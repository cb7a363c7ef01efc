//! Which kernel the boot loader starts, and the trial boot of a new kernel.
//!
//! A new kernel's package makes it the default. A block in GRUB's custom.cfg overrules that with a fallback, until
//! the new kernel has proved itself in one boot.

use std::collections::BTreeMap;

use super::{
    entries::Entry,
    grub::{Grub, TRIAL_BLOCK},
    grub_menu::{find_entry, kernel_line},
    initrdless,
    kind::{LIVE, with_reboot_on_failure},
    loader::Loader,
};
use crate::{
    kinds::{
        contract::Cx,
        procedure::{Step, rewrite},
    },
    model::Problem,
};

const FALLBACK_BLOCK: &str = "fallback";
/// A boot that was asked for once is left alone. GRUB's first entry is booted if the fallback's kernel has gone.
const MAKE_DEFAULT: &str = "if [ \"${boot_once}\" != true ]; then\n\tset default=hostconfig-fallback\n\tset fallback=0\nfi\n";

pub struct KernelMenu {
    loader: Loader,
    /// The release of the kernel that is booted when there is no fallback.
    pub default: String,
}

fn release_in<'a>(lines: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let (start, _) = lines.into_iter().find_map(kernel_line)?;
    start.split_once("/vmlinuz-").map(|(_, release)| release.to_owned())
}

fn release_of(entry: &Entry) -> Option<String> {
    let of_file = entry.values("linux").find_map(|it| Some(it.split_once("vmlinuz-")?.1));
    of_file.or(entry.values("version").next()).map(str::to_owned)
}

impl KernelMenu {
    /// Returns `None` if the host has no boot loader that the agent can read.
    pub fn read(cx: &mut Cx<'_>) -> Option<Self> {
        let loader = Loader::find(cx, &cx.host.lossy_text(LIVE.as_ref()).ok()?).ok()?;
        let default = match &loader {
            Loader::GrubMenu(_, body) => release_in(body.iter().map(String::as_str)),
            Loader::GrubEntries(_, all) | Loader::SystemdBoot(all) => release_of(all.last()?),
        };
        Some(Self { default: default?, loader })
    }

    /// The release of the kernel that is booted in place of the default.
    pub fn fallback(&self) -> Option<String> {
        release_in(self.loader.grub()?.block(FALLBACK_BLOCK)?.lines())
    }

    /// Whether GRUB can be shown to boot an entry only once, and has an entry for this fallback.
    pub async fn can_fall_back_to(&self, cx: &Cx<'_>, release: &str) -> bool {
        let Ok(Some(proof)) = self.loader.proof() else { return false };
        self.entry(release).is_some()
            && proof.run(cx.host, "the check of GRUB").await.is_ok_and(|it| it.succeeded())
    }

    /// Returns the steps that boot the default kernel once, and `fallback` ever after.
    pub async fn try_default(&self, cx: &mut Cx<'_>, fallback: &str) -> Result<Vec<Step>, Problem> {
        let Some(grub) = self.loader.grub() else { return Ok(Vec::new()) };
        let trial = match grub.block(TRIAL_BLOCK).filter(|_| self.loader.is_armed(cx.host)) {
            // New kernel arguments wait for the same boot, and their entry may be older than the kernel.
            Some(waiting) => waiting.replace(fallback, &self.default),
            None => {
                let changed = |line: String| match kernel_line(&line) {
                    Some((start, rest)) => {
                        format!("{start} {}", with_reboot_on_failure(rest, &BTreeMap::new()))
                    }
                    None => line,
                };
                let body = self.entry(&self.default).into_iter().flatten().map(changed);
                // GRUB would wait for a person if it could not load the kernel.
                Grub::menu_entry(
                    TRIAL_BLOCK,
                    &Vec::from_iter(body.chain(["\tboot".into(), "\treboot".into()])),
                )
            }
        };
        let blocks = [(FALLBACK_BLOCK, self.fallback_block(fallback)), (TRIAL_BLOCK, Some(trial))];
        let (mut steps, _) = rewrite(cx, [grub.with_blocks(blocks)]).await?;
        steps.push(grub.set_armed(true).into());
        Ok(steps)
    }

    /// Returns the steps that end a trial. `fallback` is the kernel to stay on, unless that is the default.
    pub async fn settle(
        &self,
        cx: &mut Cx<'_>,
        fallback: Option<&str>,
    ) -> Result<Vec<Step>, Problem> {
        let fallback =
            fallback.filter(|it| *it != self.default).and_then(|it| self.fallback_block(it));
        let Some(grub) =
            self.loader.grub().filter(|it| it.block(FALLBACK_BLOCK) != fallback.as_deref())
        else {
            return Ok(Vec::new());
        };
        // An entry that is still to be booted is a trial of kernel arguments, unless its kernel has been removed.
        let is_armed = self.loader.is_armed(cx.host);
        let is_usable =
            |block: &&str| release_in(block.lines()).is_none_or(|it| self.entry(&it).is_some());
        let trial =
            grub.block(TRIAL_BLOCK).filter(|it| is_armed && is_usable(it)).map(str::to_owned);
        let disarm = (is_armed && trial.is_none()).then(|| grub.set_armed(false).into());
        let (steps, _) =
            rewrite(cx, [grub.with_blocks([(FALLBACK_BLOCK, fallback), (TRIAL_BLOCK, trial)])])
                .await?;
        Ok(disarm.into_iter().chain(steps).collect())
    }

    fn fallback_block(&self, release: &str) -> Option<String> {
        Some(Grub::menu_entry(FALLBACK_BLOCK, &self.entry(release)?) + MAKE_DEFAULT)
    }

    /// The lines of a menu entry that boots this kernel, and that GRUB doesn't remember.
    fn entry(&self, release: &str) -> Option<Vec<String>> {
        match &self.loader {
            Loader::GrubMenu(grub, default) => {
                let boots_it =
                    |body: &[&str]| release_in(body.iter().copied()).as_deref() == Some(release);
                let body = if release == self.default {
                    default.clone()
                } else {
                    find_entry(&grub.config, &boots_it)?
                };
                Some(
                    initrdless::for_one_boot(&body)
                        .filter(|it| it.trim() != "savedefault")
                        .collect(),
                )
            }
            Loader::GrubEntries(_, all) => {
                let entry = all.iter().rfind(|it| release_of(it).as_deref() == Some(release))?;
                Some(entry.as_menu_entry(&entry.options))
            }
            Loader::SystemdBoot(_) => None,
        }
    }
}
