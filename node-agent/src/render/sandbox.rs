//! Runs templates in a child process with limits. The template engine limits the number of steps, but a few
//! steps can double a string until memory runs out. That must fail one config, and not the agent.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
    os::unix::process::ExitStatusExt,
    process::Stdio,
    sync::Arc,
};

use hostconfig_crds::reason::Reason;
use hostconfig_template::Templates;
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::{io::AsyncWriteExt, process::Command, sync::Semaphore};

use super::resources;
use crate::{
    kinds::Rendered,
    model::{Answer, Doing, Failure, Input, Inquiry, Problem, Question, Renderer},
};

const MAX_MEMORY_BYTES: u64 = 96 << 20;
const MAX_CPU_SECONDS: u64 = 10;
/// With two children, one slow template blocks no other. More would count against the pod's memory.
static CHILDREN: Semaphore = Semaphore::const_new(2);

/// The result of one run of the templates, and all the questions that they have asked.
type Run<E> = (Result<Rendered, E>, BTreeSet<Question>);

/// The result counts only if `answers` covers all its questions. A revision without templates is rendered in
/// this process.
pub async fn run(
    input: &Input,
    answers: &BTreeMap<Question, Answer>,
) -> Result<Run<Problem>, Problem> {
    let (result, asked) =
        match resources::render(&input.revision, Renderer::new(input, None, |_| {})) {
            // The executable of the unit tests can't serve as the child.
            Err(Failure::NeedsTemplates) if cfg!(test) => {
                with_templates(input, answers.clone(), |_| {})
            }
            Err(Failure::NeedsTemplates) => {
                in_child(input, answers).await.doing("run", "the template renderer")?
            }
            other => (other, BTreeSet::new()),
        };
    let result = result.map_err(|failure| match failure {
        Failure::Invalid(message) => Problem::new(Reason::TemplateError, message).permanent(),
        Failure::NeedsTemplates => {
            Problem::new(Reason::HostError, "the template renderer has no templates")
        }
    });
    Ok((result, asked))
}

fn with_templates(
    input: &Input,
    answers: BTreeMap<Question, Answer>,
    on_field: fn(&str),
) -> Run<Failure> {
    let inquiry = Arc::new(Inquiry::new(answers));
    let renderer = Renderer::new(input, Some(Templates::default()), on_field);
    (resources::render(&input.revision, renderer.with_inquiry(inquiry.clone())), inquiry.asked())
}

async fn in_child(input: &Input, answers: &BTreeMap<Question, Answer>) -> io::Result<Run<Failure>> {
    let _turn = CHILDREN.acquire().await;
    let mut child = Command::new("/proc/self/exe")
        .arg("render")
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    // Writing first can't deadlock, because the child reads all its input before it writes anything.
    let sent = match child.stdin.take() {
        Some(mut stdin) => {
            stdin.write_all(&serde_json::to_vec(&(input, Vec::from_iter(answers)))?).await
        }
        None => Ok(()),
    };
    let output = child.wait_with_output().await?;
    sent?;
    if output.status.success() {
        return Ok(serde_json::from_slice(&output.stdout)?);
    }
    let trail = String::from_utf8_lossy(&output.stderr);
    let field = trail.lines().rfind(|line| line.starts_with("spec."));
    // If the child ended in another way, such as by the kernel's OOM killer, the template is not at fault.
    let at_limit =
        matches!(output.status.signal(), Some(libc::SIGABRT | libc::SIGSEGV | libc::SIGXCPU));
    let (Some(field), true) = (field, at_limit) else {
        return Err(io::Error::other(format!("it ended with {}", output.status)));
    };
    let limits = format!("{} MiB of memory or {MAX_CPU_SECONDS} s", MAX_MEMORY_BYTES >> 20);
    let message = format!("{field}: the template takes more than {limits}; simplify it");
    Ok((Err(Failure::Invalid(message)), BTreeSet::new()))
}

/// The main function of the child process.
pub fn serve() -> io::Result<()> {
    for (resource, limit) in
        [(Resource::Data, MAX_MEMORY_BYTES), (Resource::Cpu, MAX_CPU_SECONDS), (Resource::Core, 0)]
    {
        // The soft limit is the lower one, because its signal names the limit. The hard limit only sends
        // SIGKILL.
        let maximum = Some(limit + u64::from(limit > 0));
        setrlimit(resource, Rlimit { current: Some(limit), maximum })?;
    }
    // A crash dump would hold the secrets.
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    let (input, answers): (Input, Vec<(Question, Answer)>) =
        serde_json::from_str(&io::read_to_string(io::stdin())?)?;
    let run = with_templates(&input, answers.into_iter().collect(), |field| eprintln!("{field}"));
    io::stdout().write_all(&serde_json::to_vec(&run)?)
}
