//! Whether the kernel's settings suit the server, and the cure for each that does not.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{Cpus, Kernel, Layout, Topology};

/// What each core asks of `listen`.
const BACKLOG: u64 = 4096;
/// Each large segment is one mapping, and the allocator makes more.
const MAPPINGS: u64 = 262_144;

/// How a check came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Nothing to do.
    Ok,
    /// The server runs, but could run better.
    Warn,
    /// The server cannot start.
    Fail,
}

/// One check's result.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// What was checked.
    pub check: &'static str,
    /// How it came out.
    pub verdict: Verdict,
    /// What was seen.
    pub found: String,
    /// What to do about it.
    pub cure: Option<String>,
}

impl Finding {
    /// All is well.
    pub fn ok(check: &'static str, found: impl ToString) -> Self {
        Self { check, verdict: Verdict::Ok, found: found.to_string(), cure: None }
    }

    /// The same finding as a warning, if it `is_wrong`.
    pub fn warn_if(self, is_wrong: bool, cure: impl ToString) -> Self {
        if is_wrong { Self { verdict: Verdict::Warn, cure: Some(cure.to_string()), ..self } } else { self }
    }
}

/// Checks what can be seen. A setting that this kernel lacks, or hides, gives no finding.
pub fn examine(
    kernel: &Kernel,
    topology: &Topology,
    layout: &Layout,
    wants_huge_pages: bool,
) -> Vec<Finding> {
    let mut findings = vec![
        at_least(kernel, "backlog", "net.core.somaxconn", BACKLOG),
        at_least(kernel, "mappings", "vm.max_map_count", MAPPINGS),
        Some(governor(kernel, &layout.pinned())),
        clock(kernel),
        huge_pages(kernel, wants_huge_pages),
        numa_balancing(kernel, topology),
    ];
    // Bridges, bonds and loopback have no device, and no interrupts of their own.
    let is_physical = |name: &String| !kernel.names(format!("sys/class/net/{name}/device")).is_empty();
    let is_up =
        |name: &String| kernel.read(format!("sys/class/net/{name}/operstate")) != Some("down".to_owned());
    for device in kernel.names("sys/class/net").into_iter().filter(is_physical).filter(is_up) {
        findings.extend([interrupts(kernel, &device, layout), Some(queues(kernel, &device, layout))]);
    }
    findings.push(irqbalance(kernel));
    findings.into_iter().flatten().collect()
}

fn at_least(kernel: &Kernel, check: &'static str, setting: &str, least: u64) -> Option<Finding> {
    let value: u64 = kernel.read(format!("proc/sys/{}", setting.replace('.', "/")))?;
    let finding = Finding::ok(check, format!("{setting} is {value}"));
    Some(finding.warn_if(value < least, format!("sysctl -w {setting}={least}")))
}

fn governor(kernel: &Kernel, cpus: &Cpus) -> Finding {
    let of_cpu = |cpu| kernel.read(format!("sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor"));
    let governors: BTreeSet<String> = cpus.iter().filter_map(of_cpu).collect();
    if governors.is_empty() {
        return Finding::ok("governor", "the kernel does not set the CPUs' frequency");
    }
    let is_slow = governors.iter().any(|name| name != "performance");
    Finding::ok("governor", Vec::from_iter(governors).join(", "))
        .warn_if(is_slow, format!("cpupower --cpu {cpus} frequency-set --governor performance"))
}

/// A search reads the clock several times, and these sources make each reading a system call.
fn clock(kernel: &Kernel) -> Option<Finding> {
    const FOLDER: &str = "sys/devices/system/clocksource/clocksource0";
    let source: String = kernel.read(format!("{FOLDER}/current_clocksource"))?;
    let is_slow = ["hpet", "acpi_pm", "jiffies"].contains(&source.as_str());
    let cure = format!("if the CPU's counter is stable, echo tsc > /{FOLDER}/current_clocksource");
    Some(Finding::ok("clock", source).warn_if(is_slow, cure))
}

fn huge_pages(kernel: &Kernel, are_wanted: bool) -> Option<Finding> {
    const FILE: &str = "sys/kernel/mm/transparent_hugepage/enabled";
    let modes: String = kernel.read(FILE).filter(|_| are_wanted)?;
    let mode = modes.split(['[', ']']).nth(1)?;
    Some(Finding::ok("huge pages", mode).warn_if(mode == "never", format!("echo madvise > /{FILE}")))
}

/// It unmaps pages to see who uses them, which costs faults and finds what placement already knows.
fn numa_balancing(kernel: &Kernel, topology: &Topology) -> Option<Finding> {
    let is_on = kernel.read::<u8>("proc/sys/kernel/numa_balancing")? != 0;
    let finding = Finding::ok("NUMA balancing", if is_on { "on" } else { "off" });
    Some(finding.warn_if(is_on && topology.nodes.len() > 1, "sysctl -w kernel.numa_balancing=0"))
}

/// Interrupts go to the CPUs that have no core, if there are any, and otherwise over the cores'.
fn network_cure(device: &str, layout: &Layout) -> String {
    let pinned = layout.pinned();
    format!("shrike-pin-irqs {device} {} {pinned}", layout.housekeeping.without(&pinned).or(&pinned))
}

fn interrupts(kernel: &Kernel, device: &str, layout: &Layout) -> Option<Finding> {
    // A virtio device's interrupts are its parent's.
    let lists =
        ["device", "device/.."].map(|owner| kernel.names(format!("sys/class/net/{device}/{owner}/msi_irqs")));
    let of_irq = |irq| kernel.read::<Cpus>(format!("proc/irq/{irq}/smp_affinity_list"));
    let affinities: Vec<_> = lists.iter().find(|irqs| !irqs.is_empty())?.iter().filter_map(of_irq).collect();
    let (pinned, used) =
        (layout.pinned(), Cpus::from_iter(affinities.iter().flat_map(|own| own.iter().copied())));
    let problem = if affinities.is_empty() {
        return None;
    } else if !layout.housekeeping.is_subset(&pinned) {
        (!used.is_disjoint(&pinned)).then_some(", where they disturb cores")
    } else if affinities.iter().any(|own| own.len() > 1) {
        Some(", not pinned")
    } else {
        (used.len() < affinities.len().min(pinned.len())).then_some(", which is too few")
    };
    let found = format!("{device} has {} on CPUs {used}{}", affinities.len(), problem.unwrap_or_default());
    Some(Finding::ok("interrupts", found).warn_if(problem.is_some(), network_cure(device, layout)))
}

/// Without XPS, cores contend for the same transmit queues.
fn queues(kernel: &Kernel, device: &str, layout: &Layout) -> Finding {
    let folder = format!("sys/class/net/{device}/queues");
    let sending: Vec<_> = kernel.names(&folder).into_iter().filter(|name| name.starts_with("tx-")).collect();
    let is_steered = |queue: &&String| {
        let mask = kernel.read::<String>(format!("{folder}/{queue}/xps_cpus")).unwrap_or_default();
        mask.contains(|digit| !matches!(digit, '0' | ','))
    };
    let (all, steered) = (sending.len(), sending.iter().filter(is_steered).count());
    Finding::ok("queues", format!("{device} has {all} to send by, {steered} of them tied to CPUs"))
        .warn_if(all > 1 && steered < all.min(layout.pinned().len()), network_cure(device, layout))
}

fn irqbalance(kernel: &Kernel) -> Option<Finding> {
    let is_it = |pid: &String| kernel.read(format!("proc/{pid}/comm")) == Some("irqbalance".to_owned());
    kernel.names("proc").iter().any(is_it).then(|| {
        Finding::ok("irqbalance", "it is running, and moves interrupts that have been pinned")
            .warn_if(true, "systemctl disable --now irqbalance")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Wishes;
    use crate::host::kernel::made_up::Machine;

    /// A setting's file, a value that is wrong, one that is right, and the cure.
    const SETTINGS: [[&str; 4]; 9] = [
        ["proc/sys/net/core/somaxconn", "128", "4096", "sysctl -w net.core.somaxconn=4096"],
        ["proc/sys/vm/max_map_count", "65530", "1048576", "sysctl -w vm.max_map_count=262144"],
        [
            "sys/devices/system/cpu/cpu5/cpufreq/scaling_governor",
            "powersave",
            "performance",
            "cpupower --cpu 1-2,5-6",
        ],
        ["sys/devices/system/clocksource/clocksource0/current_clocksource", "hpet", "tsc", "echo tsc"],
        [
            "sys/kernel/mm/transparent_hugepage/enabled",
            "always madvise [never]",
            "always [madvise] never",
            "echo madvise",
        ],
        ["proc/sys/kernel/numa_balancing", "1", "0", "kernel.numa_balancing=0"],
        ["proc/irq/41/smp_affinity_list", "0-15", "4", "shrike-pin-irqs eth0 0,4 1-2,5-6"],
        ["sys/class/net/eth0/queues/tx-1/xps_cpus", "0000,00000000", "0000,00000060", "shrike-pin-irqs eth0"],
        ["proc/77/comm", "irqbalance", "sshd", "disable --now irqbalance"],
    ];

    fn tuned_machine() -> Machine {
        let machine = Machine::two_sockets();
        SETTINGS.iter().for_each(|[file, _, right, _]| machine.write(file, right));
        for irq in [40, 41] {
            machine.write(&format!("sys/class/net/eth0/device/msi_irqs/{irq}"), "msix");
        }
        machine.write("proc/irq/40/smp_affinity_list", 0);
        machine.write("sys/class/net/eth0/queues/tx-0/xps_cpus", "0006");
        machine.write("sys/class/net/lo/queues/tx-0/xps_cpus", "0");
        machine
    }

    fn warnings(machine: &Machine, allowed: &str, housekeeping: &str) -> Vec<Finding> {
        let allowed = allowed.parse().unwrap();
        let topology = Topology::read(&machine.kernel, &allowed);
        let wishes = Wishes {
            allowed,
            cpus: None,
            housekeeping: housekeeping.parse().ok(),
            cores: Some(4),
            most_cores: 4,
        };
        let mut findings = examine(&machine.kernel, &topology, &topology.lay_out(wishes).unwrap(), true);
        findings.retain(|finding| finding.verdict != Verdict::Ok);
        findings
    }

    #[test]
    fn each_wrong_setting_gets_its_own_cure() {
        let machine = tuned_machine();
        for [file, wrong, right, cure] in SETTINGS {
            machine.write(file, wrong);
            let found = warnings(&machine, "0-15", "0,4");
            assert!(found.len() == 1 && found[0].cure.as_ref().unwrap().contains(cure), "{file}: {found:?}");
            machine.write(file, right);
        }
        assert!(warnings(&machine, "0-15", "0,4").is_empty());
    }

    #[test]
    fn with_no_spare_cpu_interrupts_must_be_spread_over_the_cores() {
        let machine = tuned_machine();
        for (affinity, problem) in [("1", None), ("0", Some("too few")), ("0-3", Some("not pinned"))] {
            machine.write("proc/irq/41/smp_affinity_list", affinity);
            let found = warnings(&machine, "0-3", "");
            assert_eq!(found.len(), problem.iter().len(), "{found:?}");
            assert!(found.iter().zip(problem).all(|(finding, problem)| finding.found.contains(problem)));
        }
    }
}
