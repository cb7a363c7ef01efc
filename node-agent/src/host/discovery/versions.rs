//! Asks kubelet and the runtime for their versions, once for each build of their programs.

use std::path::{Path, PathBuf};

use hostconfig_crds::reason::Reason;

use super::{process::Process, search::find_kubelet};
use crate::{
    host::{Host, command::Command},
    model::{CriticalUnits, Problem, Release},
};

/// Identifies the program that a process runs, even if its file has been replaced since.
fn build_of(host: &dyn Host, program: &Path) -> Option<(u64, u64)> {
    host.stat(program).map(|it| (it.inode.1, it.size))
}

/// What is known stays as it is if the runtime doesn't answer.
pub async fn update_runtime(
    host: &dyn Host,
    process: &Process,
    socket: &Path,
    known: &mut Option<Release>,
) {
    let build = build_of(host, &process.running_program());
    if known.as_ref().is_none_or(|it| it.build != build)
        && let Ok((name, version)) = host.runtime_version(&socket.to_string_lossy()).await
    {
        *known = Some(Release { name, version: version_in(&version).unwrap_or(version), build });
    }
}

/// Runs kubelet's program to learn its version. While kubelet is down, the last known version stays.
pub async fn update_kubelet(host: &dyn Host, known: &mut CriticalUnits) -> Result<(), Problem> {
    let (program, build) = match find_kubelet(host, known).await.map(|it| it.process) {
        Some(process) => {
            let running = process.running_program();
            let Some(build) = build_of(host, &running) else { return Ok(()) };
            (
                process
                    .program(host)
                    .filter(|it| build_of(host, it) == Some(build))
                    .unwrap_or(running),
                Some(build),
            )
        }
        None if known.software.kubelet.is_some() => return Ok(()),
        None => {
            let mut programs = known.kubelet.iter().flat_map(|it| &it.programs);
            let program = programs.find(|it| it.ends_with("kubelet") || it.ends_with("k3s"));
            let Some(program) = program else { return Ok(()) };
            (program.clone(), build_of(host, program))
        }
    };
    if known.software.kubelet.as_ref().is_none_or(|it| it.build != build) {
        let version = ask(host, program).await?;
        known.software.kubelet = Some(Release { name: "kubelet".to_owned(), version, build });
    }
    Ok(())
}

async fn ask(host: &dyn Host, program: PathBuf) -> Result<String, Problem> {
    // MicroK8s's program prints no version, but its snap has a kubectl of the same release.
    let (program, text) = match program.ends_with("kubelite") {
        true => (program.with_file_name("kubectl"), r#"exec "$1" version --client"#),
        false => (program, r#"exec "$1" --version"#),
    };
    let program = program.to_string_lossy();
    let finished = host.run(Command { args: &[&*program], ..Command::new(text) }).await?;
    version_in(&finished.output).filter(|_| finished.succeeded()).ok_or_else(|| {
        Problem::new(
            Reason::HostError,
            format!("{program} {}, and printed no version", finished.exit),
        )
    })
}

/// Returns the first version in a text, without a `v` and without a vendor's suffix.
fn version_in(text: &str) -> Option<String> {
    let numbers = text.split_whitespace().filter_map(|word| {
        word.trim_start_matches('v').split(|it: char| !it.is_ascii_digit() && it != '.').next()
    });
    numbers.map(str::to_owned).find(|it| it.split('.').filter(|part| !part.is_empty()).count() > 2)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_is_only_its_numbers() {
        for text in [
            "Kubernetes v1.30.2-eks-1552ad0\n",
            "k3s version v1.30.2+k3s1 (aa4794b3)\ngo version go1.22.4\n",
            "W0104 21:00:00.123 flag\nClient Version: v1.30.2",
            "1.30.2~ds1",
        ] {
            assert_eq!(super::version_in(text).as_deref(), Some("1.30.2"), "{text}");
        }
    }
}
