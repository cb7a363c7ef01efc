//! The main process of a job's unit. It runs the command, and leaves `output` and `exit` in the job's
//! directory. Output goes through an unnamed pipe, which SELinux lets a confined program write to.

use std::{
    collections::VecDeque,
    fs::{self, OpenOptions},
    io::{self, Write},
    os::unix::{
        fs::{MetadataExt, OpenOptionsExt, fchown},
        process::ExitStatusExt,
    },
    path::Path,
    process::Stdio,
    time::Duration,
};

use futures::{StreamExt, stream};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe,
    process::Command,
    signal::unix::{SignalKind, signal},
};

/// A script may signal its parent, so the runner survives these signals.
const USUAL_SIGNALS: [SignalKind; 7] = [
    SignalKind::hangup(),
    SignalKind::interrupt(),
    SignalKind::quit(),
    SignalKind::terminate(),
    SignalKind::user_defined1(),
    SignalKind::user_defined2(),
    SignalKind::alarm(),
];
/// How long a background child may go on writing after the script has exited.
const LINGER: Duration = Duration::from_secs(1);

/// Keeps the last `keep` bytes of output. If there was more, a mark tells the redactor that the text was cut.
#[tokio::main(flavor = "current_thread")]
pub async fn run(job: &Path, keep: usize) -> io::Result<()> {
    let listen = |kind| signal(kind).map(|mut it| stream::poll_fn(move |cx| it.poll_recv(cx)));
    let listeners: Vec<_> = USUAL_SIGNALS.into_iter().map(listen).collect::<io::Result<_>>()?;
    let mut signals = stream::select_all(listeners);
    // Whoever makes this directory first decides whether the job runs, so it never runs twice.
    if fs::create_dir(job.join("started")).is_err() {
        return Ok(());
    }

    let (reader, writer) = io::pipe()?;
    // The script's user must own the pipe to be able to open /dev/stdout.
    fchown(&writer, Some(fs::metadata(job.join("script"))?.uid()), None)?;
    let mut command = Command::new("/bin/sh");
    command.arg(job.join("launch")).stdin(Stdio::null());
    command.stdout(writer.try_clone()?).stderr(writer);
    // With a process group of its own, the script's `kill 0` doesn't reach the runner. Outside a systemd unit
    // the script stays in our group, because killing that group is the only way to stop it.
    if std::env::var_os("INVOCATION_ID").is_some() {
        command.process_group(0);
    }
    let mut child = command.spawn()?;
    drop(command);

    let pipe = pipe::Receiver::from_owned_fd(reader.into())?;
    let (mut output, mut signalled) =
        (Tail { pipe, keep, kept: VecDeque::new(), is_cut: false }, false);
    let mut is_open = true;
    let status = loop {
        tokio::select! {
            biased;
            _ = signals.next() => {
                // Save the output now, because a SIGKILL may follow.
                signalled = true;
                output.save(job);
            }
            status = child.wait() => break status?,
            more = output.read(), if is_open => is_open = more,
        }
    };
    let _ = tokio::time::timeout(LINGER, async { while output.read().await {} }).await;
    output.save(job);

    let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
    // `systemctl kill` signals both the script and the runner, whose signal may arrive a moment later.
    signalled |= code > 128 && tokio::time::timeout(LINGER / 20, signals.next()).await.is_ok();
    if job.join("stopping").exists() || (signalled && code > 128) {
        return Ok(());
    }
    fs::write(job.join("exit"), format!("{code}\n"))
}

struct Tail {
    pipe: pipe::Receiver,
    keep: usize,
    kept: VecDeque<u8>,
    is_cut: bool,
}

impl Tail {
    /// Returns false at the end of the output.
    async fn read(&mut self) -> bool {
        let mut buffer = [0; 1 << 16];
        let length = self.pipe.read(&mut buffer).await.unwrap_or_default();
        self.kept.extend(&buffer[..length]);
        self.is_cut |= self.kept.len() > self.keep;
        self.kept.drain(..self.kept.len().saturating_sub(self.keep));
        length > 0
    }

    /// Errors are ignored, so that the exit status can still be recorded when /run is nearly full.
    fn save(&mut self, job: &Path) {
        let mut options = OpenOptions::new();
        let file =
            options.write(true).create(true).truncate(true).mode(0o600).open(job.join("output"));
        let mark = if self.is_cut { hostconfig_text::CUT } else { "" };
        let output = [mark.as_bytes(), self.kept.make_contiguous()].concat();
        let _ = file.and_then(|mut file| file.write_all(&output));
    }
}
