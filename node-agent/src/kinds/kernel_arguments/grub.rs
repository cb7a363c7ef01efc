//! GRUB's environment block and one-time entry, and the config snippets for Debian's update-grub.

use std::path::PathBuf;

use hostconfig_crds::{formats::command_line::Changes, reason::Reason, revision::Blob};

use super::goal::TRIAL;
use crate::{
    kinds::{
        contract::Cx,
        procedure::{Run, read_text, text},
    },
    model::Problem,
};

/// The name of the block in custom.cfg that holds the trial entry.
pub const TRIAL_BLOCK: &str = "trial";
/// Fails if GRUB can't write to its directory at boot. It then couldn't clear `next_entry`, and would
/// boot a kernel that panics for ever.
const CAN_WRITE: &str = r#"found=$("$1-probe" --target=fs "$2"; "$1-probe" --target=abstraction "$2")
case $found in
  *btrfs* | *zfs* | *lvm* | *diskfilter* | *raid* | *luks* | *crypto*) echo "$2 is on" $found; exit 1 ;;
esac"#;

pub struct Grub {
    /// The prefix of GRUB's programs: `grub` or `grub2`.
    tool: &'static str,
    directory: PathBuf,
    pub config: String,
    environment: String,
    custom: String,
}

impl Grub {
    pub fn find(cx: &mut Cx<'_>) -> Result<Option<Self>, Problem> {
        let vendors = cx.host.list("/boot/efi/EFI".as_ref()).map(|it| ("grub2", it));
        for (tool, directory) in [("grub", "/boot/grub".into()), ("grub2", "/boot/grub2".into())]
            .into_iter()
            .chain(vendors)
        {
            // A grub.cfg without menu entries only loads the real one.
            let Some(config) =
                read_text(cx, directory.join("grub.cfg"))?.filter(|it| it.contains("menuentry"))
            else {
                continue;
            };
            let environment = read_text(cx, directory.join("grubenv"))?.unwrap_or_default();
            let custom = read_text(cx, directory.join("custom.cfg"))?.unwrap_or_default();
            return Ok(Some(Self { tool, directory, config, environment, custom }));
        }
        Ok(None)
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='))
    }

    fn path(&self, name: &str) -> String {
        self.directory.join(name).to_string_lossy().into_owned()
    }

    /// Returns the path and content of custom.cfg with a trial entry of these lines, or with no trial entry.
    pub fn with_trial(&self, body: Option<Vec<String>>) -> (String, Option<Blob>) {
        self.with_blocks([(TRIAL_BLOCK, body.map(|it| Self::menu_entry(TRIAL_BLOCK, &it)))])
    }

    pub fn menu_entry(name: &str, body: &[String]) -> String {
        format!(
            "menuentry 'hostconfig {name}' --id hostconfig-{name} --unrestricted {{\n{}\n}}\n",
            body.join("\n")
        )
    }

    /// Returns the text of one of our blocks in custom.cfg.
    pub fn block(&self, name: &str) -> Option<&str> {
        split_at_block(&self.custom, name).map(|[_, block, _]| block)
    }

    /// Returns the path and content of custom.cfg with each of these blocks set or removed. GRUB lists this
    /// file's entries last, so the default entry keeps its number.
    pub fn with_blocks<const N: usize>(
        &self,
        blocks: [(&str, Option<String>); N],
    ) -> (String, Option<Blob>) {
        let mut content = self.custom.clone();
        for (name, block) in blocks {
            let [above, _, below] = split_at_block(&content, name).unwrap_or(["", "", &content]);
            let [begin, end] = markers(name);
            content =
                [above, &block.map(|it| begin + &it + &end).unwrap_or_default(), below].concat();
        }
        (self.path("custom.cfg"), if content.is_empty() { None } else { text(content) })
    }

    pub fn set_armed(&self, is_armed: bool) -> Run {
        let next = format!("next_entry={TRIAL}");
        let [verb, variable] = if is_armed { ["set", &next] } else { ["unset", "next_entry"] };
        let script = "\"$1-editenv\" \"$2\" \"$3\" \"$4\"\nsync -f \"$2\"";
        Run::script(
            &format!("{}-editenv", self.tool),
            script,
            &[self.tool, &self.path("grubenv"), verb, variable],
        )
    }

    pub fn proof(&self) -> Result<Run, Problem> {
        if !["next_entry", "custom.cfg"].iter().all(|it| self.config.contains(it)) {
            let cause = format!(
                "{} has no way to boot an entry once, so new arguments can't be tried safely",
                self.path("grub.cfg")
            );
            let advice = format!("Make it anew with {}-mkconfig.", self.tool);
            return Err(Problem::new(Reason::Unsupported, cause).advise(advice));
        }
        let advice = "GRUB can't be shown to write there at boot, so a bad argument might never fall back. Set the arguments by hand on this node, or skip it with `when`.";
        let run = Run::script("probing GRUB's directory", CAN_WRITE, &[self.tool, &self.path("")]);
        Ok(run.failing_as(Reason::Unsupported, advice))
    }
}

fn markers(block: &str) -> [String; 2] {
    ["BEGIN", "END"].map(|word| format!("# {word} hostconfig {block}\n"))
}

/// Returns the text above the block, within it and below it.
fn split_at_block<'a>(content: &'a str, name: &str) -> Option<[&'a str; 3]> {
    let [begin, end] = markers(name);
    let (above, rest) = content.split_once(&begin)?;
    let (block, below) = rest.split_once(&end)?;
    Some([above, block, below])
}

/// Returns the path and content of a snippet that update-grub reads after /etc/default/grub. The arguments
/// therefore survive a new kernel and a change to that file. They are not added to recovery entries.
pub fn snippet(name: &str, declared: Option<&Changes>) -> (String, Option<Blob>) {
    let content = |declared: &Changes| {
        let patterns = Vec::from_iter(declared.displaced().into_iter().map(sed_pattern)).join("|");
        let drop = |variable: &str| {
            format!(
                "{variable}=$(printf ' %s ' \"${variable}\" | sed -E -e :a -e 's# ({patterns}) # #' -e ta -e 's#^ | $##g')\n"
            )
        };
        let drops = ["GRUB_CMDLINE_LINUX", "GRUB_CMDLINE_LINUX_DEFAULT"].map(drop).concat();
        let (drops, added) =
            (if patterns.is_empty() { "" } else { &drops }, declared.present.join(" "));
        format!(
            "# Managed by hostconfig.\n{drops}GRUB_CMDLINE_LINUX_DEFAULT=\"$GRUB_CMDLINE_LINUX_DEFAULT {added}\"\n"
        )
    };
    (format!("/etc/default/grub.d/zz-hostconfig-{name}.cfg"), declared.map(content).and_then(text))
}

fn sed_pattern(pattern: &str) -> String {
    let literal = |text: &str| text.replace('.', r"\.").replace('+', r"\+").replace('^', r"\^");
    let (key, value) =
        pattern.split_once('=').map_or((pattern, None), |(key, value)| (key, Some(value)));
    let key = literal(key).replace('-', "_").replace('_', "[-_]");
    value.map_or_else(
        || format!(r#"{key}(=("[^"]*"|[^ "])*)?"#),
        |value| format!(r#"{key}="?{}"?"#, literal(value)),
    )
}
