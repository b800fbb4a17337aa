//! The modules that are measured in guests, and the work that they are given.

/// How many times each workload runs in one guest.
pub(crate) const ROUNDS: usize = 8;
/// The first rounds fill the caches and open TCP's window, and are not used.
pub(crate) const WARM_UP: usize = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Workload {
    pub name: &'static str,
    /// What one operation is.
    pub unit: &'static str,
    /// In each round.
    pub operations: u32,
}

#[derive(Debug)]
pub(crate) struct Subject {
    pub module: &'static str,
    /// In place of the devices that the driver would get unasked.
    pub devices: &'static [&'static str],
    pub disk: &'static str,
    pub workloads: &'static [Workload],
}

const fn workload(name: &'static str, unit: &'static str, operations: u32) -> Workload {
    Workload {
        name,
        unit,
        operations,
    }
}

const NETWORK: Subject = Subject {
    module: "",
    devices: &[],
    disk: "",
    workloads: &[
        workload("tcp-stream", "64 KiB", 128),
        workload("tcp-rr", "round trip", 300),
    ],
};

const BLOCK: Subject = Subject {
    workloads: &[workload("block-read", "4 KiB read", 500)],
    ..NETWORK
};

/// The module in `bench/crossing`, which does its work as it loads.
pub(crate) const CROSSING: &str = "crossing";

/// It has a disk whose driver is not confined.
pub(crate) const FILE_SYSTEM: &str = "ext4";

/// Sends on the guest's clock, and not whenever the host gets round to it.
const VIRTIO_NET: &str = "virtio-net-pci,ioeventfd=off,tx=timer,x-txtimer=10000";

pub(crate) const SUBJECTS: &[Subject] = &[
    Subject {
        module: "e1000",
        ..NETWORK
    },
    Subject {
        module: "8139cp",
        ..NETWORK
    },
    Subject {
        module: "virtio_net",
        devices: &[VIRTIO_NET; 2],
        ..NETWORK
    },
    Subject {
        module: "nvme",
        disk: "/dev/nvme0n1",
        ..BLOCK
    },
    Subject {
        module: "virtio_blk",
        devices: &["virtio-blk-pci,ioeventfd=off"],
        disk: "/dev/vda",
        ..BLOCK
    },
    Subject {
        module: FILE_SYSTEM,
        workloads: &[
            workload("file-create", "4 KiB file", 300),
            workload("file-read", "4 KiB file", 300),
        ],
        ..NETWORK
    },
    Subject {
        module: CROSSING,
        workloads: &[workload("call-out", "call", 100_000)],
        ..NETWORK
    },
];

impl Subject {
    pub fn name(&self, workload: &Workload) -> String {
        format!("{}/{}", workload.name, self.module)
    }

    pub fn is_driver(&self) -> bool {
        self.module != CROSSING
    }
}

pub(crate) fn names() -> impl Iterator<Item = String> {
    (SUBJECTS.iter()).flat_map(|subject| subject.workloads.iter().map(|w| subject.name(w)))
}
