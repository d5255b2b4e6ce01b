//! A ledger that can only be written to.

use std::process::Command;

use super::*;
use crate::support::{
    Metered,
    process::{child, init, must_return, role, succeed},
};

#[test]
fn standard_output_gets_every_line_whether_it_is_a_pipe_or_a_file() {
    if role().is_some() {
        let telemetry = init();
        println!();
        (0..50).for_each(|_| spend("agent", 1));
        return eprint!("{}", telemetry.reader().summary().total.display_cost());
    }
    let (collected, folder) = new_ledger();
    let redirected = folder.path().join("output");
    let piped = child("agent").env(LEDGER, "/dev/stdout").output().unwrap();
    let file = fs::File::create(&redirected).unwrap();
    assert_eq!(succeed(child("agent").env(LEDGER, "/dev/stdout").stdout(file)), "$50.00");
    assert_eq!(piped.stderr, b"$50.00");

    for output in [piped.stdout, fs::read(&redirected).unwrap()] {
        let output = String::from_utf8(output).unwrap();
        fs::write(
            &collected,
            output.split_inclusive('\n').filter(|line| line.starts_with('{')).collect::<String>(),
        )
        .unwrap();
        assert_eq!(report(&collected).total.display_cost(), "$50.00");
    }
}

#[test]
fn a_pipe_that_nobody_reads_holds_up_no_call_and_a_late_reader_gets_them_all() {
    must_return(|| {
        let (pipe, _folder) = new_ledger();
        succeed(Command::new("mkfifo").arg(&pipe));
        let metered = Metered::with(|builder| builder.ledger(&pipe));
        (0..300).for_each(|_| spend("agent", 1));
        assert_eq!(metered.total().display_cost(), "$300.00");

        let reading = std::thread::spawn(move || report(&pipe).total.display_cost());
        assert_eq!(metered.telemetry.shutdown().lost_records, 0);
        drop(metered);
        assert_eq!(reading.join().unwrap(), "$300.00");
    });
}

#[test]
fn what_a_pipe_never_took_is_counted_at_shutdown() {
    let (pipe, _folder) = new_ledger();
    succeed(Command::new("mkfifo").arg(&pipe));
    let deadline = std::time::Duration::from_millis(100);
    let metered = Metered::with(|builder| builder.ledger(&pipe).shutdown_deadline(deadline));
    (0..5).for_each(|_| spend("agent", 1));

    let health = metered.telemetry.shutdown();
    assert!(
        health.lost_records >= 5 && health.warnings[0].contains("nothing is reading it"),
        "{health:?}"
    );
}
