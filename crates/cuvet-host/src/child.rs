//! Child processes that may crash or hang.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// More than any child has to say.
const MOST_OUTPUT: u64 = 1 << 20;

/// Why the reading of a child's output ended.
pub(crate) enum End {
    /// The reader had what it wanted.
    Satisfied,
    /// The child ended.
    Exited(ExitStatus),
    /// The time was up.
    TimedOut,
}

/// Hands each line that `command` prints to `read`, until that returns true, the child ends or the time is up.
pub(crate) fn read_lines(
    command: &mut Command,
    limit: Duration,
    mut read: impl FnMut(&str) -> bool,
) -> io::Result<End> {
    let start = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let output = BufReader::new(child.stdout.take().expect("it was piped").take(MOST_OUTPUT));
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || output.split(b'\n').map_while(Result::ok).try_for_each(|line| sender.send(line)));
    let end = loop {
        match lines.recv_timeout(limit.saturating_sub(start.elapsed())) {
            Ok(line) if read(&String::from_utf8_lossy(&line)) => break End::Satisfied,
            Ok(_) => {}
            Err(RecvTimeoutError::Disconnected) if start.elapsed() < limit => match child.try_wait()? {
                Some(status) => return Ok(End::Exited(status)),
                None => thread::sleep(Duration::from_millis(1)),
            },
            Err(_) => break End::TimedOut,
        }
    };
    if matches!(end, End::TimedOut) {
        child.kill()?;
    }
    // A process that is stuck in the driver outlives even a kill, so nobody may wait for it.
    thread::spawn(move || child.wait());
    Ok(end)
}
