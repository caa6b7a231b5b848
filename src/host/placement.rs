//! Which CPU each core gets, and where the other threads run.
//!
//! Memory needs no placing of its own. The kernel puts a page on the node of the thread that first
//! touches it, and a shard's pages are touched by its core and by the side threads of its node.

use std::collections::BTreeMap;

use super::{Cpus, Kernel};

/// The machine's CPUs.
#[derive(Debug)]
pub struct Topology {
    /// All that are online.
    pub online: Cpus,
    /// The CPUs of each NUMA node that has any.
    pub nodes: Vec<Cpus>,
    /// For each CPU, those that are threads of the same physical core.
    siblings: BTreeMap<usize, Cpus>,
}

/// What the operator has asked for.
#[derive(Debug)]
pub struct Wishes {
    /// The process's affinity mask.
    pub allowed: Cpus,
    /// The CPUs for cores. They may be outside the mask, as isolated ones are.
    pub cpus: Option<Cpus>,
    /// The CPUs for every other thread.
    pub housekeeping: Option<Cpus>,
    /// The number of cores. By default, one for each of their CPUs.
    pub cores: Option<usize>,
    /// The most cores that there are by default.
    pub most_cores: usize,
}

/// The cores of one NUMA node, which share side threads.
#[derive(Debug)]
pub struct Neighbourhood {
    /// Their numbers, which are not those of their CPUs.
    pub cores: Vec<usize>,
    /// Where their side threads run.
    pub side_cpus: Cpus,
}

/// Where every thread runs.
#[derive(Debug)]
pub struct Layout {
    /// Each core's CPU.
    pub core_cpus: Vec<usize>,
    /// Each core is in one.
    pub neighbourhoods: Vec<Neighbourhood>,
    /// For the threads that serve no one core: RocksDB's, the log's and the like.
    pub housekeeping: Cpus,
}

/// CPUs that were asked for and are not there.
#[derive(Debug, thiserror::Error)]
#[error("--cpus or --housekeeping-cpus names {missing}, and the CPUs that are online are {online}")]
pub struct NoSuchCpus {
    missing: Cpus,
    online: Cpus,
}

impl Topology {
    /// Where the kernel does not say, the `allowed` CPUs are taken for separate cores of one node.
    pub fn read(kernel: &Kernel, allowed: &Cpus) -> Self {
        let online = kernel.read::<Cpus>("sys/devices/system/cpu/online").unwrap_or_default();
        let online: Cpus = online.union(allowed).copied().chain(allowed.is_empty().then_some(0)).collect();
        let of_node = |name| kernel.read::<Cpus>(format!("sys/devices/system/node/{name}/cpulist"));
        let mut nodes: Vec<_> =
            kernel.names("sys/devices/system/node").into_iter().filter_map(of_node).collect();
        nodes.push(nodes.iter().fold(online.clone(), |unplaced, node| unplaced.without(node)));
        let mut nodes: Vec<_> =
            nodes.iter().map(|node| node.within(&online)).filter(|node| !node.is_empty()).collect();
        nodes.sort_by_key(|node| node.first().copied());
        let of_cpu = |&cpu: &usize| {
            let path = format!("sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            (cpu, kernel.read(path).unwrap_or_else(|| Cpus::from_iter([cpu])))
        };
        Self { siblings: online.iter().map(of_cpu).collect(), nodes, online }
    }

    /// The number of physical cores.
    pub fn physical_cores(&self) -> usize {
        self.online.iter().filter(|&&cpu| self.thread_of(cpu, &self.online) == 0).count()
    }

    /// How many of a CPU's siblings in `among` come before it.
    fn thread_of(&self, cpu: usize, among: &Cpus) -> usize {
        self.siblings[&cpu].within(among).range(..cpu).count()
    }

    /// `cpus` in the order in which they are best used: a thread of every physical core before any
    /// sibling, and the nodes in turn, so that any number of cores has all the memory channels.
    fn spread(&self, cpus: &Cpus) -> Vec<usize> {
        let mut ranked = Vec::new();
        for (node, own) in self.nodes.iter().enumerate() {
            let mut threads: Vec<_> =
                own.within(cpus).iter().map(|&cpu| (self.thread_of(cpu, cpus), cpu)).collect();
            threads.sort_unstable();
            for alike in threads.chunk_by(|a, b| a.0 == b.0) {
                ranked
                    .extend(alike.iter().enumerate().map(|(turn, &(thread, cpu))| (thread, turn, node, cpu)));
            }
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(.., cpu)| cpu).collect()
    }

    /// With more cores than CPUs for them, some share one.
    pub fn lay_out(&self, wishes: Wishes) -> Result<Layout, NoSuchCpus> {
        let Wishes { allowed, cpus, housekeeping, cores, most_cores } = wishes;
        let named: Cpus = cpus.iter().chain(&housekeeping).flat_map(|list| list.iter().copied()).collect();
        if !named.is_subset(&self.online) {
            return Err(NoSuchCpus { missing: named.without(&self.online), online: self.online.clone() });
        }
        // Each list that is not given is what the other leaves. With neither, threads share all CPUs.
        let allowed = allowed.or(&self.online);
        let rest = allowed.without(&named).or(&allowed);
        let (cpus, housekeeping) = (cpus.unwrap_or_else(|| rest.clone()), housekeeping.unwrap_or(rest));
        let cores = cores.unwrap_or(cpus.len().min(most_cores));
        let core_cpus: Vec<_> = self.spread(&cpus).into_iter().cycle().take(cores).collect();
        let neighbourhood = |node: &Cpus| Neighbourhood {
            cores: (0..core_cpus.len()).filter(|&core| node.contains(&core_cpus[core])).collect(),
            // To stay near their memory, they share their cores' CPUs if the node has no others.
            side_cpus: node.within(&housekeeping).or(&node.within(&cpus)),
        };
        let neighbourhoods =
            self.nodes.iter().map(neighbourhood).filter(|own| !own.cores.is_empty()).collect();
        Ok(Layout { core_cpus, neighbourhoods, housekeeping })
    }
}

impl Layout {
    /// The place among the neighbourhoods of the one that has this core.
    pub fn neighbourhood_of(&self, core: usize) -> usize {
        self.neighbourhoods.iter().position(|own| own.cores.contains(&core)).unwrap_or(0)
    }

    /// The CPUs that have a core.
    pub fn pinned(&self) -> Cpus {
        self.core_cpus.iter().copied().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::kernel::made_up::Machine;

    /// With 0 `cores`, there are as many as by default.
    /// The cores' CPUs, each neighbourhood's cores and CPUs, and the housekeeping CPUs.
    fn laid_out(machine: &Machine, [allowed, cpus, housekeeping]: [&str; 3], cores: usize) -> String {
        let allowed = allowed.parse().unwrap();
        let topology = Topology::read(&machine.kernel, &allowed);
        let wishes = Wishes {
            allowed,
            cpus: cpus.parse().ok(),
            housekeeping: housekeeping.parse().ok(),
            cores: Some(cores).filter(|&cores| cores > 0),
            most_cores: 8,
        };
        topology.lay_out(wishes).map_or_else(
            |error| error.to_string(),
            |layout| {
                let near =
                    layout.neighbourhoods.iter().map(|own| format!("{:?} by {}; ", own.cores, own.side_cpus));
                format!("{:?}; {}rest on {}", layout.core_cpus, String::from_iter(near), layout.housekeeping)
            },
        )
    }

    #[test]
    fn two_sockets() {
        let machine = Machine::two_sockets();
        for (lists, cores, expected) in [
            (["0-15", "", ""], 3, "[0, 4, 1]; [0, 2] by 0-3,8-11; [1] by 4-7,12-15; rest on 0-15"),
            (
                ["0-15", "", "0,4,8,12"],
                0,
                "[1, 5, 2, 6, 3, 7, 9, 13]; [0, 2, 4, 6] by 0,8; [1, 3, 5, 7] by 4,12; rest on 0,4,8,12",
            ),
            // Isolated CPUs are outside the mask, and the second node has no others.
            (["0,8", "2-5", ""], 0, "[2, 4, 3, 5]; [0, 2] by 0,8; [1, 3] by 4-5; rest on 0,8"),
            // CPU 9 stands for its core, since its sibling is not allowed.
            (["0,8-9", "", ""], 4, "[0, 9, 8, 0]; [0, 1, 2, 3] by 0,8-9; rest on 0,8-9"),
            (["0-1", "0-1", ""], 2, "[0, 1]; [0, 1] by 0-1; rest on 0-1"),
            (
                ["0-15", "14-17", ""],
                4,
                "--cpus or --housekeeping-cpus names 16-17, and the CPUs that are online are 0-15",
            ),
        ] {
            assert_eq!(laid_out(&machine, lists, cores), expected);
        }
    }

    #[test]
    fn four_sockets_with_siblings_side_by_side() {
        let machine = Machine::new(16, |cpu| (cpu / 4, cpu / 2));
        // A node of memory alone.
        machine.write("sys/devices/system/node/node4/cpulist", "");
        assert_eq!(
            laid_out(&machine, ["0-15", "", ""], 10),
            "[0, 4, 8, 12, 2, 6, 10, 14, 1, 5]; [0, 4, 8] by 0-3; [1, 5, 9] by 4-7; [2, 6] by 8-11; \
             [3, 7] by 12-15; rest on 0-15"
        );
        let topology = Topology::read(&machine.kernel, &Cpus::from_iter([0]));
        assert_eq!((topology.nodes.len(), topology.physical_cores()), (4, 8));
    }

    #[test]
    fn four_sockets_numbered_in_turn_with_a_cpu_offline() {
        let machine = Machine::new(16, |cpu| (cpu % 4, cpu % 8));
        machine.write("sys/devices/system/cpu/online", "0,2-15");
        assert!(laid_out(&machine, ["0,2-15", "", ""], 9).starts_with("[0, 2, 3, 5, 4, 6, 7, 9, 8];"));
    }

    #[test]
    fn without_sysfs_the_mask_is_all_that_is_known() {
        let machine = Machine::new(1, |_| (0, 0));
        for hidden in ["cpu/online", "node/node0/cpulist"] {
            machine.write(&format!("sys/devices/system/{hidden}"), "");
        }
        assert_eq!(laid_out(&machine, ["2,5", "", ""], 2), "[2, 5]; [0, 1] by 2,5; rest on 2,5");
    }
}
