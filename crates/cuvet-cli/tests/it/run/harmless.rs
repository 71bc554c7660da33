//! The program behaves as it would without cuvet.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;

use super::*;

#[test]
fn streams_arguments_and_status_are_the_programs() {
    let mut command = run(&["--", "sh", "-c", "cat; echo \"$0 $1\"; echo own >&2; exit 7", "--sync", "a b"]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"\xff\n").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"\xff\n--sync a b\n"[..]));
    assert!(output.stderr.starts_with(b"own\n"));
}

#[test]
fn a_signal_that_ends_the_program_ends_the_command() {
    for (name, number) in [("TERM", 15), ("SEGV", 11), ("PIPE", 13)] {
        assert_eq!(
            run(&["sh", "-c", &format!("kill -{name} $$")]).output().unwrap().status.signal(),
            Some(number)
        );
    }
}

#[test]
fn a_missing_program_ends_as_in_a_shell() {
    let outcome = outcome(&["mistakes"]);
    assert_eq!(outcome.status, Some(127));
    assert_has(&outcome.stderr, &["cannot start `mistakes`", "write ./mistakes"]);
}

#[test]
fn the_program_gets_each_signal_once() {
    let script = "import signal\nwanted = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM}\n\
        print(signal.pthread_sigmask(signal.SIG_BLOCK, wanted), flush=True)\n\
        while (got := signal.sigwait(wanted)) != signal.SIGTERM: print(got.name, flush=True)";
    let mut child = run(&["python3", "-c", script])
        .process_group(0)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "set()");
    kill("USR1", format!("-{}", child.id()));
    assert_eq!(lines.next().unwrap(), "SIGUSR1");
    kill("USR2", child.id());
    assert_eq!(lines.next().unwrap(), "SIGUSR2");
    kill("TERM", child.id());
    assert_eq!((lines.next(), child.wait().unwrap().code()), (None, Some(0)));
}

#[test]
fn temporary_files_are_private_and_removed_even_after_a_kill() {
    let temporary = tempfile::tempdir().unwrap();
    let left = || Vec::from_iter(fs::read_dir(temporary.path()).unwrap().map(|entry| entry.unwrap().path()));
    let mut command = run(&["sh", "-c", "echo; exec sleep 600"]);
    let mut child = command.env("TMPDIR", temporary.path()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next();
    assert_eq!(fs::metadata(&left()[0]).unwrap().permissions().mode() & 0o777, 0o700);
    let another = || run(&["true"]).env("TMPDIR", temporary.path()).output().unwrap();
    another();
    assert_eq!(left().len(), 1);
    child.kill().unwrap();
    child.wait().unwrap();
    // The pipe closes, so the program has died with the command.
    assert!(lines.next().is_none());
    another();
    assert_eq!(left(), Vec::<PathBuf>::new());
}

#[test]
fn an_awkward_temporary_folder_is_passed_over() {
    let temporary = tempfile::Builder::new().prefix("a b:").tempdir().unwrap();
    for folder in [temporary.path(), Path::new("/no/such/folder")] {
        assert_has(
            &Outcome::of(run(&["./mistakes", "double_free"]).env("TMPDIR", folder)).stderr,
            &["[double-free]"],
        );
    }
}

#[test]
fn children_are_covered_even_with_another_search_path_or_a_second_cuvet() {
    let replaced = outcome(&["sh", "-c", "LD_LIBRARY_PATH=/nowhere ./mistakes double_free; true"]);
    assert_has(&replaced.stderr, &["[double-free]", "in process", "(mistakes)"]);
    let nested = outcome(&[env!("CARGO_BIN_EXE_cuvet"), "run", "./mistakes", "double_free"]);
    assert_eq!((nested.stderr.matches("[double-free]").count(), &*nested.stdout), (1, "cuMemFree=1 done\n"));
}

#[test]
fn an_old_driver_keeps_its_gaps() {
    let driver = Machine::default().version(12020).folder();
    let mut command = run_on(&driver, &["sh", "-c", "echo cuFuncGetParamInfo cuLibraryLoadData | ./lookup"]);
    assert_has(
        &Outcome::of(&mut command).stdout,
        &["cuFuncGetParamInfo - ", "cuLibraryLoadData cuLibraryLoadData@layer "],
    );
}

#[test]
fn a_layer_that_cannot_report_turns_off_once_and_the_program_goes_on() {
    let script = "import ctypes, resource\ncuda = ctypes.CDLL('libcuda.so.1')\ncuda.cuInit(0)\n\
        resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))\nprint(cuda.cuCtxSynchronize(), cuda.cuEventQuery(0), cuda.cuInit(0))";
    let outcome = outcome(&["python3", "-c", script]);
    assert_eq!((outcome.status, &*outcome.stdout), (Some(0), "201 400 0\n"));
    assert_eq!(outcome.stderr.matches("checking off").count(), 1, "{}", outcome.stderr);
}

#[test]
fn the_quarantine_is_bounded_and_still_refuses_a_second_free() {
    let second = outcome(&["--quarantine", "./mistakes", "double_free"]);
    assert_eq!(second.stdout, "cuMemFree=1 done\n");
    assert_has(&second.stderr, &["[double-free]"]);
    assert_has(
        &outcome(&["--quarantine=1000", "./driver", "address_used_again"]).stderr,
        &["no errors or warnings"],
    );
}

#[test]
fn with_no_room_for_the_layer_the_program_runs_unchecked() {
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -f 8; exec \"$0\" run ./mistakes double_free", env!("CARGO_BIN_EXE_cuvet")]);
    let outcome =
        Outcome::of(command.current_dir(&*PROGRAMS).env("LD_LIBRARY_PATH", cuvet_test_driver::folder()));
    assert_eq!((outcome.status, &*outcome.stdout), (Some(0), "cuMemFree=1 done\n"));
    assert_eq!(outcome.stderr.matches("warning[unchecked]").count(), 1, "{}", outcome.stderr);
    assert_has(&outcome.stderr, &["no temporary folder can hold the layer"]);
}

#[test]
fn a_process_that_outlives_the_program_is_named_and_goes_on_undisturbed() {
    let temporary = tempfile::tempdir().unwrap();
    let script = "import ctypes, os, sys\nready, tell = os.pipe()\nif os.fork(): sys.exit(not os.read(ready, 1))\n\
        cuda = ctypes.CDLL('libcuda.so.1')\ncuda.cuInit(0)\nos.write(tell, b'!')\nsys.stdin.read()\n\
        print(cuda.cuCtxSynchronize(), flush=True)\nos.system('./mistakes double_free 2>&1')";
    let mut command = run(&["python3", "-c", script]);
    command
        .env("TMPDIR", temporary.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let input = child.stdin.take();
    assert!(child.wait().unwrap().success());
    drop(input);
    let output = child.wait_with_output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "201\ncuMemFree=1 done\n");
    assert_has(
        &String::from_utf8_lossy(&output.stderr),
        &["note[unchecked]: a process outlives", "in process"],
    );
    wait_until(|| fs::read_dir(temporary.path()).unwrap().next().is_none());
}

#[test]
fn a_program_that_empties_its_temporary_folder_is_not_called_clean() {
    let temporary = tempfile::tempdir().unwrap();
    let script = "import ctypes, glob, os, time\ncuda = ctypes.CDLL('libcuda.so.1')\ncuda.cuInit(0)\n\
        [report] = glob.glob(os.environ['TMPDIR'] + '/*/*.report')\n\
        while report not in open(f'/proc/{os.getppid()}/maps').read(): time.sleep(0.01)\n\
        os.remove(report)\nprint(cuda.cuCtxSynchronize())";
    let outcome = Outcome::of(run(&["python3", "-c", script]).env("TMPDIR", temporary.path()));
    assert_eq!(outcome.stdout, "201\n");
    assert_has(&outcome.stderr, &["warning[unchecked]", "cannot write its report"]);
}

#[test]
fn a_constructor_may_call_the_driver_while_another_thread_makes_its_first_call() {
    let folder = tempfile::tempdir().unwrap();
    let (source, library) = (folder.path().join("early.c"), folder.path().join("early.so"));
    let text = "#include <pthread.h>\n#include <stdio.h>\n#include <unistd.h>\nint cuInit(int);\n\
        static void *first(void *none) { cuInit(0); return none; }\n\
        __attribute__((constructor)) static void early(void) {\n\
        pthread_t thread; alarm(60); pthread_create(&thread, 0, first, 0); usleep(200000); printf(\"%d\", cuInit(0)); }";
    fs::write(&source, text).unwrap();
    succeed(Command::new("cc").args(["-shared", "-fPIC", "-pthread", "-o"]).args([&library, &source]));
    let outcome = outcome(&[
        "python3",
        "-c",
        "import ctypes, sys; ctypes.CDLL(sys.argv[1])",
        library.to_str().unwrap(),
    ]);
    assert_eq!((outcome.status, &*outcome.stdout), (Some(0), "0"));
}

#[test]
fn a_signal_that_the_command_was_to_ignore_is_ignored_by_the_program() {
    for name in ["PIPE", "HUP"] {
        let script = format!("trap '' {name}; exec \"$0\" run sh -c 'kill -{name} $$; echo alive'");
        let outcome = Outcome::of(Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_cuvet")]));
        assert_eq!((outcome.status, &*outcome.stdout), (Some(0), "alive\n"), "{name}");
    }
}
