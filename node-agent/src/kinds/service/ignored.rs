//! Finds the lines that systemd ignores in a unit's declared files, and the ordering cycles that the
//! files cause. systemd only logs these mistakes.

use hostconfig_crds::reason::Reason;

use super::{desired::Service, memo::Memo};
use crate::{
    host::{
        command::{Command, Exit},
        units::Unit,
    },
    kinds::{contract::Cx, systemd_files::settings},
    model::Problem,
};

const PROGRAM: &str = "/usr/bin/systemd-analyze";

impl Service {
    /// Fails unless systemd accepts every line of the declared files. Returns a digest of those files.
    pub(super) async fn verify(&self, cx: &Cx<'_>, unit: &Unit) -> Result<String, Problem> {
        if self.defined_by.is_empty() || unit.load_state != "loaded" {
            return Ok(String::new());
        }
        let Some(program) = cx.host.stat(PROGRAM.as_ref()) else { return Ok(String::new()) };
        let real = |path: &String| cx.host.resolve(path.as_ref());
        let declared = Vec::from_iter(self.defined_by.iter().filter_map(real));
        let loaded = [&unit.fragment_path].into_iter().chain(&unit.drop_in_paths);
        let files =
            Vec::from_iter(loaded.filter(|it| real(it).is_some_and(|it| declared.contains(&it))));
        let texts = Vec::from_iter(files.iter().map(|it| cx.host.lossy_text(it.as_ref()).ok()));
        let digest =
            cx.records().digest(&(&files, &texts, &unit.wanted_by, program.inode.1, program.size));
        if Memo::of(cx).verified == digest {
            return Ok(digest);
        }
        if let Some(result) = cx.in_progress.cached::<Result<(), Problem>>(&unit.id, &digest) {
            return result.map(|()| digest);
        }
        let script = format!("LC_ALL=C SYSTEMD_LOG_LEVEL=info {PROGRAM} verify --man=no -- \"$@\"");
        // Verifying the whole boot is slower, and only `Before=` or `After=` can cause a cycle there.
        let is_ordered =
            |text: &String| settings(text).iter().any(|it| it.key == "Before" || it.key == "After");
        let mut args = vec![unit.id.as_str()];
        args.extend(texts.iter().flatten().any(is_ordered).then_some("default.target"));
        let command = Command { args: &args, keep: 1 << 20, ..Command::new(&script) };
        let finished = cx.host.run(command).await?;
        // The exit code also covers the unit's dependencies, so only the output counts.
        if !matches!(finished.exit, Exit::Code(_)) {
            let advice = "Run it on the host to see why.";
            return Err(finished.problem(Reason::CheckError, "`systemd-analyze verify`", advice));
        }
        let result = expect_none_ignored(&finished.output, &files)
            .and_then(|()| expect_no_cycle(&finished.output, &unit.id));
        cx.in_progress.cache(&unit.id, &digest, result.clone());
        result.map(|()| digest)
    }
}

fn expect_no_cycle(output: &str, unit: &str) -> Result<(), Problem> {
    let is_of_cycle =
        |it: &&str| it.contains("ordering cycle") || it.contains("Found dependency on");
    let lines = Vec::from_iter(output.lines().filter(is_of_cycle));
    if !lines.iter().any(|line| line.contains(&format!(" {unit}/"))) {
        return Ok(());
    }
    let cause =
        format!("{unit} is part of an ordering cycle, so systemd leaves a unit out at boot");
    let advice = "Correct its `After=` or `Before=`.";
    Err(Problem::new(Reason::NotInEffect, cause).advise(advice).with_output(&lines.join("\n")))
}

fn expect_none_ignored(output: &str, files: &[&String]) -> Result<(), Problem> {
    let (mut places, mut lines) = (Vec::new(), Vec::new());
    for line in output.lines() {
        let Some((place, remark)) = line.split_once(": ") else { continue };
        let is_declared =
            place.rsplit_once(':').is_some_and(|(file, _)| files.iter().any(|it| *it == file));
        // An unknown escape sequence in a command is passed on as it is written.
        let is_ignored = remark.to_lowercase().contains("ignor")
            && !remark.starts_with("Ignoring unknown escape sequences");
        if is_declared && is_ignored && !places.contains(&place) {
            places.push(place);
            lines.push(line);
        }
    }
    if places.is_empty() {
        return Ok(());
    }
    // The message quotes no line, because a line may come from a Secret.
    let cause = format!("systemd ignores {}", places[..places.len().min(5)].join(", "));
    let advice = "Correct the setting, or leave it out for this version of systemd.";
    Err(Problem::new(Reason::NotInEffect, cause).advise(advice).with_output(&lines.join("\n")))
}
