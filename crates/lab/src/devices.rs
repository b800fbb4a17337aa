//! The guest's devices: those asked for, and those that known drivers need.

use crate::{Options, Refused, Size};

const DEFAULT_DISK: Size = Size(256 << 20);
const SECTOR: u64 = 512;
const VIRTIO_DISK: &str = "virtio-blk-pci";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Network,
    /// With the node at which the first such disk appears.
    Disk(&'static str),
    Sound,
    Other,
}

/// A driver, a QEMU model that it needs, and what that model must be wired to.
const KNOWN: &[(&str, &str, Class)] = &[
    ("8139cp", "rtl8139", Class::Network),
    ("e100", "i82557b", Class::Network),
    ("e1000", "e1000", Class::Network),
    ("e1000e", "e1000e", Class::Network),
    ("ne2k_pci", "ne2k_pci", Class::Network),
    ("pcnet32", "pcnet", Class::Network),
    ("tulip", "tulip", Class::Network),
    ("virtio_net", "virtio-net-pci", Class::Network),
    ("vmxnet3", "vmxnet3", Class::Network),
    ("nvme", "nvme", Class::Disk("/dev/nvme0n1")),
    ("virtio_blk", VIRTIO_DISK, Class::Disk("/dev/vda")),
    ("ahci", "ich9-ahci", Class::Other),
    ("ahci", "ide-hd", Class::Disk("/dev/sda")),
    ("virtio_scsi", "virtio-scsi-pci", Class::Other),
    ("virtio_scsi", "scsi-hd", Class::Disk("/dev/sda")),
    ("vmw_pvscsi", "pvscsi", Class::Other),
    ("vmw_pvscsi", "scsi-hd", Class::Disk("/dev/sda")),
    ("cdc_ether", "qemu-xhci", Class::Other),
    ("cdc_ether", "usb-net", Class::Network),
    ("snd_usb_audio", "qemu-xhci", Class::Other),
    ("snd_usb_audio", "usb-audio", Class::Sound),
    ("usb_storage", "qemu-xhci", Class::Other),
    ("usb_storage", "usb-storage", Class::Disk("/dev/sda")),
    ("usbhid", "qemu-xhci", Class::Other),
    ("usbhid", "usb-kbd", Class::Other),
    ("snd_hda_intel", "intel-hda", Class::Other),
    ("snd_hda_intel", "hda-duplex", Class::Sound),
    ("snd_intel8x0", "AC97", Class::Sound),
    ("snd_ens1370", "ES1370", Class::Sound),
    ("i6300esb", "i6300esb", Class::Other),
    ("virtio_balloon", "virtio-balloon-pci", Class::Other),
    ("virtio_rng", "virtio-rng-pci", Class::Other),
    ("xhci_pci", "qemu-xhci", Class::Other),
];

#[derive(Debug, Default)]
pub(crate) struct Devices {
    /// For QEMU, which runs in the folder that holds the disks.
    pub arguments: Vec<String>,
    /// Empty files to create.
    pub disks: Vec<(String, Size)>,
    /// Drivers that must bind to a device, if they register with a bus.
    pub must_bind: Vec<String>,
    /// Device nodes to wait for.
    pub nodes: Vec<&'static str>,
    /// The scratch disk needs `virtio_blk`, which is not under test.
    pub needs_disk_driver: bool,
}

fn model(device: &str) -> &str {
    device.split(',').next().unwrap_or(device)
}

fn class(device: &str) -> Class {
    // QEMU takes `virtio-net` for `virtio-net-pci`, and `e1000-82545em` is an `e1000`.
    let family = |known: &str| {
        let rest = model(device).strip_prefix(known.trim_end_matches("-pci"));
        rest.is_some_and(|rest| rest.is_empty() || (rest.starts_with('-') && known != "nvme"))
    };
    let known = KNOWN.iter().find(|known| family(known.1));
    known.map_or(Class::Other, |known| known.2)
}

/// The options of a drive for its file, in which any request that covers a bad sector fails.
fn image(name: &str, bad_sectors: &[u64]) -> String {
    if bad_sectors.is_empty() {
        return format!("file={name}");
    }
    let mut options = format!("file.driver=blkdebug,file.image.filename={name}");
    for (index, sector) in bad_sectors.iter().enumerate() {
        let rule = format!("file.inject-error.{index}");
        options += &format!(",{rule}.event=none,{rule}.sector={sector}");
    }
    options
}

impl Devices {
    /// `drivers` are the modules that the user named.
    pub fn plan(drivers: &[String], options: &Options) -> Devices {
        let mut plan = Devices::default();
        let mut devices = options.devices.clone();
        for driver in drivers {
            let known = Vec::from_iter(KNOWN.iter().filter(|known| known.0 == driver));
            for &&(_, wanted, class) in &known {
                let count = if class == Class::Network { 2 } else { 1 };
                let present = devices.iter().filter(|d| model(d) == wanted).count();
                devices.extend((present..count).map(|_| wanted.to_string()));
                if let Class::Disk(node) = class {
                    plan.nodes.push(node);
                }
            }
            if !known.is_empty() || !options.devices.is_empty() {
                plan.must_bind.push(driver.clone());
            }
        }
        if options.disk.is_some() && !devices.iter().any(|d| matches!(class(d), Class::Disk(_))) {
            devices.push(VIRTIO_DISK.into());
            plan.needs_disk_driver = true;
        }
        for (index, device) in devices.iter().enumerate() {
            plan.wire(index, device, options);
        }
        plan
    }

    pub fn check_bad_sectors(&self, sectors: &[u64]) -> Result<(), Refused> {
        let count = self.disks.first().map(|(_, size)| size.0 / SECTOR);
        let why = match (sectors.iter().max(), count) {
            (Some(_), None) => "the guest has no disk; add --disk".into(),
            (Some(&last), Some(count)) if last >= count => {
                format!("the disk has {count} sectors, and so no sector {last}")
            }
            _ => return Ok(()),
        };
        Err(Refused::because("--bad-sectors", why))
    }

    fn wire(&mut self, index: usize, device: &str, options: &Options) {
        // The user's properties come last, so that they win.
        let (model, properties) = device.split_at(model(device).len());
        let wiring = match class(device) {
            Class::Network => {
                let port = format!("hubport,id=net{index},hubid=0");
                self.arguments.extend(["-netdev".into(), port]);
                let rom = if model.starts_with("usb") {
                    ""
                } else {
                    ",romfile="
                };
                format!(",netdev=net{index}{rom}")
            }
            Class::Disk(_) => {
                let name = format!("disk{index}");
                let file = image(&name, &options.bad_sectors);
                let drive = format!("if=none,id={name},{file},format=raw,cache=unsafe");
                let disk = options.disk.unwrap_or(DEFAULT_DISK);
                self.arguments.extend(["-drive".into(), drive]);
                self.disks.push((name.clone(), disk));
                format!(",drive={name},serial={name}")
            }
            Class::Sound => {
                let nowhere = format!("none,id=sound{index}");
                self.arguments.extend(["-audiodev".into(), nowhere]);
                format!(",audiodev=sound{index}")
            }
            Class::Other => String::new(),
        };
        let device = format!("{model}{wiring}{properties}");
        self.arguments.extend(["-device".into(), device]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(driver: &str, devices: &[&str], disk: Option<Size>) -> Devices {
        let options = Options {
            devices: devices.iter().map(|device| device.to_string()).collect(),
            disk,
            ..Options::default()
        };
        Devices::plan(&[driver.into()], &options)
    }

    #[test]
    fn a_network_driver_has_two_cards_on_one_hub() {
        for asked in [&[][..], &["e1000,mac=02:00:00:00:00:01"]] {
            let arguments = plan("e1000", asked, None).arguments;
            let count = |text| arguments.iter().filter(|a| a.starts_with(text)).count();
            assert_eq!(["e1000,netdev=", "hubport,", "-netdev"].map(count), [2; 3]);
        }
    }

    #[test]
    fn the_scratch_disk_goes_to_the_storage_device_if_there_is_one() {
        let size = Size(1 << 20);
        for (driver, needs_disk_driver) in [("nvme", false), ("ext4", true)] {
            let plan = plan(driver, &[], Some(size));
            assert_eq!(plan.disks, [("disk0".into(), size)]);
            assert_eq!(plan.needs_disk_driver, needs_disk_driver);
        }
    }

    #[test]
    fn an_unknown_driver_must_bind_only_when_it_is_given_a_device() {
        assert!(plan("mine", &[], None).must_bind.is_empty());
        assert_eq!(plan("mine", &["edu"], None).must_bind, ["mine"]);
    }
}
