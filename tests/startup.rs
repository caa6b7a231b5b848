//! Settings, and the one line with which a server that cannot start says why.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Client, Server, assert_fails, command, syscalls};

fn serving(data_dir: &Path, listen: &str) -> Command {
    let mut command = command();
    command.args(["--listen", listen, "--data-dir"]).arg(data_dir);
    command
}

#[test]
fn a_port_or_directory_in_use_is_named() {
    let (server, other) = (Server::start(), TempDir::new().unwrap());
    let address = server.address.to_string();
    assert_fails(&mut serving(other.path(), &address), &[&address, "in use", "--listen"]);
    assert_fails(&mut serving(&server.data_dir(), "127.0.0.1:0"), &["another server", "--data-dir"]);
    assert_eq!(server.get("/health").json(200), json!({"ok": true}));
}

/// Makes `io_uring_setup` fail, as a container's default profile does.
fn forbid_io_uring() -> std::io::Result<()> {
    syscalls::filter(&[libc::SYS_io_uring_setup], libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0).map(drop)
}

#[test]
fn forbidden_io_uring_is_named_with_its_cure() {
    let folder = TempDir::new().unwrap();
    let mut command = serving(folder.path(), "127.0.0.1:0");
    // SAFETY: the hook only makes system calls.
    unsafe { command.pre_exec(forbid_io_uring) };
    assert_fails(&mut command, &["io_uring is not available", "seccomp"]);

    let mut doctor = Command::new(env!("CARGO_BIN_EXE_shrike"));
    // SAFETY: as above.
    let output = unsafe { doctor.env_clear().arg("doctor").pre_exec(forbid_io_uring) }.output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.code() == Some(1) && report.contains("fail  io_uring"), "{report}");
    assert!(report.contains("cure: allow it with `sysctl kernel.io_uring_disabled=0`"), "{report}");
}

#[test]
fn a_low_limit_on_locked_memory_is_raised_or_else_named() {
    let folder = Arc::new(TempDir::new().unwrap());
    let limited_to = |maximum| {
        let (mut command, limit) =
            (serving(folder.path(), "127.0.0.1:0"), Rlimit { current: Some(64 << 10), maximum });
        // SAFETY: the hook only makes a system call.
        unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Memlock, limit)?)) };
        command
    };
    assert_fails(&mut limited_to(Some(64 << 10)), &["512 KiB", "65536", "ulimit -l"]);
    let server =
        Server::launch(limited_to(rustix::process::getrlimit(Resource::Memlock).maximum), folder.clone());
    server.get("/health").json(200);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("format.json"), r#"{"format":99}"#).unwrap();
    assert_fails(&mut serving(folder.path(), "127.0.0.1:0"), &["format 99", "up to 1", "upgrade"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_lost_shard_is_reported_and_not_made_anew() {
    let mut server = Server::start();
    server.stop();
    fs::remove_dir_all(server.data_dir().join("shards/1")).unwrap();
    assert_fails(&mut serving(&server.data_dir(), "127.0.0.1:0"), &["shards/1", "missing"]);
}

#[test]
fn bad_settings_are_named() {
    let folder = TempDir::new().unwrap();
    let with = |flags: [&str; 2]| {
        let mut command = serving(folder.path(), "127.0.0.1:0");
        command.args(flags);
        command
    };
    assert_fails(&mut command(), &["--data-dir"]);
    assert_fails(&mut serving(folder.path(), "8108"), &["--listen", "`8108`"]);
    assert_fails(&mut with(["--cores", "0"]), &["--cores"]);
    assert_fails(&mut with(["--cpus", "0,1023"]), &["--cpus", "names 1023", "online"]);
    assert_fails(&mut with(["--memory", "512"]), &["--memory", "512 B", "unit"]);
    assert_fails(&mut with(["--simd", "mmx"]), &["mmx", "scalar"]);
    assert_fails(&mut with(["--api-key", ""]), &["API key"]);
    assert_fails(&mut with(["--trusted-proxies", "10.0.0.1, proxy"]), &["--trusted-proxies", "`proxy`"]);
    for origin in ["example.com", "https://example.com/shop", "https://*.example.com"] {
        assert_fails(&mut with(["--cors-domains", origin]), &["--cors-domains", origin]);
    }
    assert_fails(&mut with(["--tls-key", "key.pem"]), &["--tls-cert", "together"]);
    let file = folder.path().join("shrike.toml");
    fs::write(&file, "cores = 1\napi_kye = \"secret\"\n").unwrap();
    assert_fails(&mut with(["--config", file.to_str().unwrap()]), &["line 2", "api_kye"]);
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let folder = Arc::new(TempDir::new().unwrap());
    let (file, data_dir) = (folder.path().join("shrike.toml"), folder.path().join("data"));
    let settings =
        format!("data_dir = {data_dir:?}\nlisten = '127.0.0.1:0'\napi_key = 'file'\ncores = 3\nsimd = 'mmx'");
    // As Notepad saves it.
    fs::write(&file, format!("\u{feff}{}", settings.replace('\n', "\r\n"))).unwrap();
    let mut command = command();
    command.env("SHRIKE_CONFIG", file).env("SHRIKE_SIMD", "scalar").env("SHRIKE_API_KEY", "environment");
    command.args(["--api-key", "flag"]);
    let server = Server::launch(command, folder);
    let stats = Client::new(server.address, "flag").get("/stats").json(200);
    assert_eq!((stats["cores"].as_array().unwrap().len(), &stats["simd"]), (3, &json!("scalar")));
    Client::new(server.address, "environment").get("/stats").refused(401, "not valid");
}

#[test]
fn without_a_key_one_is_made_and_kept_private() {
    let folder = Arc::new(TempDir::new().unwrap());
    let start = || Server::launch(serving(&folder.path().join("data"), "127.0.0.1:0"), folder.clone());
    let mut server = start();
    let path = server.data_dir().join("api-key");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    let key = fs::read_to_string(path).unwrap().trim().to_owned();
    assert!(key.len() >= 32 && !server.log().contains(&key));
    server.get("/collections").refused(401, "not valid");
    server.stop();
    let mut server = start();
    assert_eq!(Client::new(server.address, &key).get("/collections").json(200), json!([]));
    server.stop();
    fs::write(server.data_dir().join("api-key"), &key[..2]).unwrap();
    assert_fails(&mut serving(&server.data_dir(), "127.0.0.1:0"), &["api-key is damaged"]);
}

#[test]
fn cores_follow_the_affinity_mask() {
    let allowed = sched_getaffinity(None).unwrap();
    let cpu = (0..CpuSet::MAX_CPU).rfind(|&cpu| allowed.is_set(cpu)).unwrap();
    let mut mask = CpuSet::new();
    mask.set(cpu);
    let folder = Arc::new(TempDir::new().unwrap());
    let mut command = serving(folder.path(), "127.0.0.1:0");
    // SAFETY: the hook only makes a system call.
    unsafe { command.env("SHRIKE_API_KEY", "k").pre_exec(move || Ok(sched_setaffinity(None, &mask)?)) };
    let server = Server::launch(command, folder);
    let cores = Client::new(server.address, "k").get("/stats").json(200)["cores"].clone();
    assert_eq!((cores.as_array().unwrap().len(), &cores[0]["cpu"]), (1, &json!(cpu)));
}
