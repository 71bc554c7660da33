//! Makes the supervisor transparent to signals: the program gets each one once, and its end is the command's.

use std::io::{self, Read, Write};
use std::mem::zeroed;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::ptr::null_mut;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use libc::{c_int, sigset_t};

/// Signals that concern the supervisor itself: its own faults, and job control, which stops it with the program.
const OWN: [c_int; 10] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGILL,
    libc::SIGFPE,
    libc::SIGSYS,
    libc::SIGTRAP,
    libc::SIGPIPE,
    libc::SIGTSTP,
    libc::SIGTTIN,
    libc::SIGTTOU,
];

/// What `SIGPIPE` did when the command started. Rust changes that before `main`, and systemd has its services ignore it.
static PIPE_ACTION: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[unsafe(link_section = ".init_array")]
#[used]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn note_pipe_action() {
        // SAFETY: with no new action the call only fills in the present one, and zeros are a valid `sigaction`.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(libc::SIGPIPE, std::ptr::null(), &mut action);
            PIPE_ACTION.store(action.sa_sigaction, Relaxed);
        }
    }
    note_pipe_action
};

/// For a command inside Python, which has ignored `SIGPIPE` by the time that it loads a library.
pub fn assume_default_pipe_action() {
    PIPE_ACTION.store(libc::SIG_DFL, Relaxed);
}

pub(crate) struct Signals {
    watched: sigset_t,
    original: sigset_t,
    child_action: libc::sighandler_t,
    /// A process in the same group that only collects signals. One that it has too was sent to the whole group, by a
    /// terminal or a job's launcher, so the program has it already.
    witness: (libc::pid_t, UnixStream),
}

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: the set is initialised before it is added to.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// Takes one pending signal of `set`, and its sender.
fn take(set: &sigset_t, timeout: Duration) -> Option<(c_int, libc::pid_t)> {
    let timeout = libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: all three pointers are valid, and zeros are a valid `siginfo_t`.
    unsafe {
        let mut info = zeroed();
        let signal = libc::sigtimedwait(set, &mut info, &timeout);
        (signal > 0).then(|| (signal, info.si_pid()))
    }
}

impl Signals {
    /// Holds signals back from this thread and from those that it starts.
    pub(crate) fn hold() -> io::Result<Self> {
        let watched = set_of((1..=libc::SIGRTMAX()).filter(|signal| !OWN.contains(signal)));
        let (ours, mut theirs) = UnixStream::pair()?;
        // SAFETY: the sets are valid. The forked child makes only system calls, which is safe beside other threads.
        unsafe {
            let mut original = zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, &watched, &mut original);
            let child_action = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let witness = libc::fork();
            if witness == 0 {
                drop(ours);
                // Under the command's name, `pkill cuvet` would look like a signal to the group.
                libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
                let mut signal = [0];
                while theirs.read_exact(&mut signal).is_ok() {
                    let _ =
                        theirs.write(&[take(&set_of([signal[0].into()]), Duration::ZERO).is_some().into()]);
                }
                libc::_exit(0);
            }
            ours.set_read_timeout(Some(Duration::from_secs(1)))?;
            Ok(Self { watched, original, child_action, witness: (witness, ours) })
        }
    }

    /// The program starts with the signals that the command had, and dies if the command is killed.
    pub(crate) fn prepare(&self, command: &mut Command) {
        let (original, child_action, parent) = (self.original, self.child_action, std::process::id());
        // SAFETY: the closure makes only system calls.
        unsafe {
            command.pre_exec(move || {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                if libc::getppid() as u32 != parent {
                    libc::_exit(1);
                }
                libc::signal(libc::SIGCHLD, child_action);
                libc::signal(libc::SIGPIPE, PIPE_ACTION.load(Relaxed));
                libc::pthread_sigmask(libc::SIG_SETMASK, &original, null_mut());
                Ok(())
            });
        }
    }

    /// Sleeps until a signal comes or the time is up. One that is meant for `program` is passed on.
    pub(crate) fn wait(&mut self, program: u32, timeout: Duration) {
        let Some((signal, sender)) =
            take(&self.watched, timeout).filter(|(signal, _)| *signal != libc::SIGCHLD)
        else {
            return;
        };
        let (mut witnessed, witness) = ([0], &mut self.witness.1);
        let _ = witness.write_all(&[signal as u8]).and_then(|()| witness.read_exact(&mut witnessed));
        let program = program as libc::pid_t;
        // SAFETY: the program has not been waited for, so its number is still its own.
        unsafe {
            let has_it = witnessed == [1] && libc::getpgid(program) == libc::getpgrp();
            // A write of the command's own past the limit on file sizes gives a signal in its own name.
            if !has_it && sender != program && sender != libc::getpid() {
                libc::kill(program, signal);
            }
        }
    }
}

impl Drop for Signals {
    /// The signals stay held: one that came for the program after its end must not cost the report.
    fn drop(&mut self) {
        if self.witness.0 > 0 {
            // SAFETY: this is our own child, not yet waited for.
            unsafe {
                libc::kill(self.witness.0, libc::SIGKILL);
                libc::waitpid(self.witness.0, null_mut(), 0);
            }
        }
    }
}

/// The name of a signal by which a program crashes.
pub(crate) fn crash_name(signal: c_int) -> Option<&'static str> {
    let names = [
        (libc::SIGSEGV, "SIGSEGV"),
        (libc::SIGBUS, "SIGBUS"),
        (libc::SIGILL, "SIGILL"),
        (libc::SIGFPE, "SIGFPE"),
        (libc::SIGABRT, "SIGABRT"),
    ];
    names.into_iter().find(|(number, _)| *number == signal).map(|(_, name)| name)
}

/// Returns the program's exit status, or ends this process by the signal that ended the program.
pub fn end_like(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else { return status.code().unwrap_or(1) as u8 };
    // SAFETY: these calls only change how this process ends. It leaves no core, which would replace the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set_of([signal]), null_mut());
        libc::raise(signal);
    }
    128 + signal as u8
}
