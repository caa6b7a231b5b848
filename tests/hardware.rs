//! Where the real server's threads run, what `doctor` says, and the script that pins interrupts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use shrike::host::Cpus;
use tempfile::TempDir;

use crate::support::Server;

/// The first and the last CPU that the tests may use, which may be the same.
fn two_cpus() -> [String; 2] {
    let allowed = Cpus::allowed();
    [allowed.first(), allowed.last()].map(|cpu| cpu.unwrap().to_string())
}

fn status_line(folder: &Path, name: &str) -> Option<String> {
    let status = fs::read_to_string(folder.join("status")).ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim().to_owned()))
}

#[test]
fn cores_keep_to_their_cpus_and_every_other_thread_to_housekeeping() {
    let [first, last] = two_cpus();
    let server = Server::start_with(&["--cpus", &last, "--housekeeping-cpus", &first]);
    server.create(json!({"name": "c", "fields": [{"name": "t", "type": "string"}]}));
    server.import("c", "create", &[json!({"t": "one"})]);
    server.send("POST", "/operations/db/compact", "").json(200);
    let cores = server.get("/stats").json(200)["cores"].clone();
    assert_eq!((cores.as_array().unwrap().len(), cores[0]["cpu"].to_string()), (1, last.clone()));

    let mut places: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for thread in fs::read_dir(server.proc().join("task")).unwrap().map(|entry| entry.unwrap().path()) {
        if let [Some(name), Some(cpus)] = ["Name", "Cpus_allowed_list"].map(|line| status_line(&thread, line))
        {
            places.entry(name).or_default().insert(cpus);
        }
    }
    assert!(places["shrike-core-0"].contains(&last), "{places:?}");
    for name in ["rocksdb:low", "rocksdb:high", "shrike-log", "shrike-beat"] {
        assert_eq!(places[name], BTreeSet::from([first.clone()]), "{name}");
    }
    // They follow their core if the two CPUs are on different nodes.
    let topology = shrike::host::Topology::read(&shrike::host::Kernel::running(), &Cpus::allowed());
    let is_near = |node: &Cpus| [&first, &last].iter().all(|cpu| node.contains(&cpu.parse().unwrap()));
    let side = if topology.nodes.iter().any(is_near) { first } else { last };
    for name in ["shrike-commit", "shrike-file", "shrike-compute", "shrike-write"] {
        assert_eq!(places[name], BTreeSet::from([side.clone()]), "{name}");
    }
}

#[test]
fn huge_pages_are_allowed_only_when_asked_for() {
    let allowed = |flags: &[&str]| status_line(&Server::start_with(flags).proc(), "THP_enabled");
    assert_eq!(allowed(&["--cores", "1"]).as_deref(), Some("0"));
    assert_eq!(
        allowed(&["--cores", "1", "--huge-pages"]),
        status_line(Path::new("/proc/self"), "THP_enabled")
    );
}

#[test]
fn the_doctor_reads_the_servers_settings() {
    let (folder, [first, _]) = (TempDir::new().unwrap(), two_cpus());
    let config = folder.path().join("shrike.toml");
    fs::write(&config, format!("cpus = '{first}'\ncores = 3")).unwrap();
    let mut doctor = Command::new(env!("CARGO_BIN_EXE_shrike"));
    let output = doctor.env_clear().args(["doctor", "--json", "--config"]).arg(config).output().unwrap();
    assert!(output.status.success(), "a warning is no failure");
    let findings: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let finding = |check: &str| findings.iter().find(|finding| finding["check"] == check).unwrap();
    assert_eq!(
        (&finding("io_uring")["verdict"], &finding("placement")["verdict"]),
        (&json!("ok"), &json!("warn"))
    );
    assert!(finding("placement")["found"].as_str().unwrap().contains(&format!("cores: 3 on CPUs {first},")));
}

#[test]
fn the_doctor_takes_the_servers_flags_over_its_file() {
    let (folder, [first, _]) = (TempDir::new().unwrap(), two_cpus());
    let config = folder.path().join("shrike.toml");
    fs::write(&config, "cores = 3").unwrap();
    let mut doctor = Command::new(env!("CARGO_BIN_EXE_shrike"));
    doctor.env_clear().args(["doctor", "--huge-pages", "--cores", "1", "--cpus", &first, "--config"]);
    let report = String::from_utf8(doctor.arg(config).output().unwrap().stdout).unwrap();
    assert!(report.contains(&format!("cores: 1 on CPUs {first},")), "{report}");
}

#[test]
fn interrupts_and_queues_are_dealt_out_unless_it_is_a_dry_run() {
    let root = TempDir::new().unwrap();
    let settings = ["9", "10", "11"].map(|irq| format!("proc/irq/{irq}/smp_affinity_list")).into_iter();
    let settings = Vec::from_iter(
        settings.chain([0, 1].map(|at| format!("sys/class/net/eth0/queues/tx-{at}/xps_cpus"))),
    );
    let irqs = ["9", "10", "11"].map(|irq| format!("sys/class/net/eth0/device/msi_irqs/{irq}"));
    for path in settings.iter().chain(&irqs).map(|file| root.path().join(file)) {
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, "old")).unwrap();
    }
    let run = |arguments: &str| {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tuning/shrike-pin-irqs"));
        let output = script.arg("--root").arg(root.path()).args(arguments.split(' ')).output().unwrap();
        let read = |file: &String| fs::read_to_string(root.path().join(file)).unwrap().trim().to_owned();
        let printed = String::from_utf8(output.stdout).unwrap().lines().count();
        (output.status.code().unwrap(), printed, Vec::from_iter(settings.iter().map(read)).join(" "))
    };
    let untouched = "old old old old old".to_owned();
    assert_eq!(run("--dry-run eth0 0,32"), (0, 5, untouched.clone()));
    for (arguments, status) in [("eth1 0", 1), ("eth0 0 3-1", 1), ("eth0 0;1", 1), ("eth0", 2)] {
        assert_eq!(run(arguments), (status, 0, untouched.clone()), "{arguments}");
    }
    assert_eq!(run("eth0 0,32 1-3,31,64"), (0, 5, "0 32 0 00000001,00000000,0000000a 80000004".to_owned()));
}
